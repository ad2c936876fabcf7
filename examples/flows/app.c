/* A toy switch: for ever larger batches, it adds flows, forwards packets and deletes the flows. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "flows_u.h"
#include "sgx_urts.h"

enum { PORT = 2, PACKETS_PER_FLOW = 10 };

static sgx_enclave_id_t eid;

static void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        fprintf(stderr, "flows: the enclave failed with %#x\n", status);
        exit(1);
    }
}

static void add_flows(uint32_t first_address, uint32_t n)
{
    for (uint32_t address = first_address; address < first_address + n; address++) {
        check(flow_add(eid, NULL, address, PORT, address % 8 ? 1000 + address : 0));
    }
}

static uint64_t forward(uint32_t first_address, uint32_t n)
{
    uint64_t forwarded = 0;
    for (uint32_t packet = 0; packet < n * PACKETS_PER_FLOW; packet++) {
        uint64_t port;
        check(flow_lookup(eid, &port, first_address + packet % n));
        forwarded += port == PORT;
    }
    return forwarded;
}

/* Returns the sum of the deleted flows' cookies. */
static uint64_t delete_flows(void)
{
    flow_t flows[MAX_FLOWS];
    uint64_t n, cookies = 0;
    check(flow_collect(eid, &n, PORT, flows, MAX_FLOWS));
    for (uint64_t i = 0; i < n; i++) {
        uint64_t hidden, cookie;
        check(flow_is_hidden(eid, &hidden, flows[i]));
        if (!hidden) {
            check(flow_cookie(eid, &cookie, flows[i]));
            check(flow_unlink(eid, flows[i]));
            check(flow_destroy(eid, flows[i]));
            cookies += cookie;
        }
    }
    return cookies;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: app ENCLAVE\n", stderr);
        return 2;
    }
    check(sgx_create_enclave(argv[1], SGX_DEBUG_FLAG, NULL, NULL, &eid, NULL));
    for (uint32_t n = 1; n <= 128; n *= 2) {
        add_flows(n, n);
        uint64_t forwarded = forward(n, n), cookies = delete_flows();
        printf("%3" PRIu32 " flows: forwarded %4" PRIu64 " packets, deleted cookies worth %" PRIu64
               "\n",
               n, forwarded, cookies);
    }
    check(sgx_destroy_enclave(eid));
    return 0;
}
