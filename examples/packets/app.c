/* The plain way to put a packet function in an enclave: enter it once for each frame. */
#include "../common/host.h"
#include "../common/key.h"
#include "packets_u.h"
#include "port.h"

static void forward_frames(sgx_enclave_id_t eid)
{
    struct frame in, out;
    while (port_receive(&in)) {
        out.seconds = in.seconds;
        out.microseconds = in.microseconds;
        check(packets_forward(eid, &out.length, in.bytes, in.length, out.bytes,
                              in.length + MAX_GROWTH));
        port_send(&out);
    }
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        errx(2, "usage: app ENCLAVE INPUT.pcap OUTPUT.pcap");
    }
    port_open(argv[2], argv[3]);
    sgx_enclave_id_t eid = open_enclave(argv[1]);
    check(packets_set_key(eid, PUBLIC_DEMO_KEY));
    forward_frames(eid);
    check(sgx_destroy_enclave(eid));
    port_close();
    return 0;
}
