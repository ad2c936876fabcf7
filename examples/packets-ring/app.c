/* The packet function of ../packets, as it would run under DPDK: the enclave is entered once, and
 * takes its frames from a ring. This leaves callfold nothing to fold. */
#include "../common/host.h"
#include "../common/key.h"
#include "ring_u.h"

static struct ring rx, tx;

void ring_exchange(void)
{
    for (; ring_front(&tx); tx.popped++) {
        port_send(ring_front(&tx));
    }
    while (ring_back(&rx) && port_receive(ring_back(&rx))) {
        rx.pushed++;
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: app ENCLAVE INPUT.pcap OUTPUT.pcap");
    }
    port_open(argv[2], argv[3]);
    sgx_enclave_id_t eid = open_enclave(argv[1]);
    check(ring_run(eid, PUBLIC_DEMO_KEY, &rx, &tx));
    check(sgx_destroy_enclave(eid));
    port_close();
    return 0;
}
