/* `app ENCLAVE N`: about N calls on two threads, in loops of many lengths, with branches, repeats
 * and OCalls. It gives the analyzer a long trace. */
#include <pthread.h>
#include <stdlib.h>

#include "analyzer_u.h"
#include "sgx_urts.h"

enum { CALLS_A_REQUEST = 50, ROUTES = 8 };

static sgx_enclave_id_t eid;
static uint64_t requests;

void write_line(uint64_t line)
{
    (void)line;
}

__attribute__((noinline)) static void expire(uint64_t request)
{
    uint64_t items[32], n = 0, live = 0;
    list(eid, &n, request, items);
    for (uint64_t i = 0; i < n; i++) {
        is_live(eid, &live, items[i]);
        if (live) {
            weight(eid, NULL, items[i]);
            drop(eid, items[i]);
        }
    }
}

static void *serve(void *unused)
{
    for (uint64_t request = 0; request < requests; request++) {
        expire(request);
        for (uint64_t packet = 0; packet < ROUTES + request % 5; packet++) {
            route(eid, NULL, (request + packet) % 500);
        }
        if (request % 16 == 0) {
            flush(eid, 10);
        }
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t other = 0;
    if (argc != 3 || sgx_create_enclave(argv[1], SGX_DEBUG_FLAG, NULL, NULL, &eid, NULL)) {
        return 1;
    }
    requests = strtoull(argv[2], NULL, 10) / CALLS_A_REQUEST / 2;
    if (pthread_create(&other, NULL, serve, NULL)) {
        return 1;
    }
    serve(NULL);
    return pthread_join(other, NULL);
}
