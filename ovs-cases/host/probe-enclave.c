/* The probe's view of the enclave: it reads the counts, and looks after the worker. */
#include <config.h>

#include "probe.h"

#include "hotcall.h"

enum { AWAKE_AFTER_REQUESTS = 32, WAKING_LIMIT_NS = 5000000 };

void crossings_worker_begins(void)
{
    probe_pin(true);
}

struct traffic probe_traffic(void)
{
    return crossings_traffic();
}

void probe_flush(void)
{
    crossings_flush();
}

/* Sends empty graphs, as a busy controller would send requests, until the worker takes them. */
void probe_wake_worker(void)
{
    static struct hotcall_graph nothing;
    hotcall_graph_init(&nothing);
    uint64_t limit = probe_wall_ns() + WAKING_LIMIT_NS;
    struct hotcall *runtime = crossings_runtime();
    for (int taken = 0; runtime && taken < AWAKE_AFTER_REQUESTS && probe_wall_ns() < limit;) {
        uint64_t before = hotcall_count(runtime, HOTCALL_HOT);
        hotcall_run(runtime, &nothing, NULL);
        taken = hotcall_count(runtime, HOTCALL_HOT) > before ? taken + 1 : 0;
    }
}

/* No ECall has this id, so the enclave refuses each request as soon as it has read it. */
void probe_make_empty_trips(unsigned int count)
{
    struct hotcall *runtime = crossings_runtime();
    for (unsigned int i = 0; runtime && i < count; i++) {
        hotcall_call(runtime, UINT32_MAX, NULL, 0, NULL);
    }
}
