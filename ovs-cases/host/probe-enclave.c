/* The probe's view of the enclave: it counts transitions, and looks after the worker. */
#include <config.h>

#include "probe.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "flowtable_u.h"
#include "hotcall.h"
#include "unixctl.h"
#include "util.h"

enum { AWAKE_AFTER_REQUESTS = 32, WAKING_LIMIT_NS = 5000000 };

/* Only a patched switch has these. */
extern const struct hotcall_gate flowtable_gate __attribute__((weak));
void hotcall_gate_flush(const struct hotcall_gate *gate) __attribute__((weak));
struct hotcall *hotcall_gate_workers(sgx_enclave_id_t eid) __attribute__((weak));
/* And only one that calls the runtime by hand has this. */
extern struct hotcall *switchless_runtime __attribute__((weak));

static atomic_uint_fast64_t crossings;
static _Atomic sgx_enclave_id_t enclave;
static int runtime_ecall;

static struct hotcall *with_worker(void)
{
    if (hotcall_gate_workers) {
        return hotcall_gate_workers(enclave);
    }
    return &switchless_runtime ? switchless_runtime : NULL;
}

/* The worker's way in is no crossing of a request's. */
static bool is_worker_entering(int index, void *arguments)
{
    const struct hotcall_request *const *request = arguments;
    return index == runtime_ecall && (uint8_t)(*request)->header == HOTCALL_SERVE;
}

WRAPS(sgx_ecall);
sgx_status_t __wrap_sgx_ecall(const sgx_enclave_id_t eid, const int index, const void *ocalls,
                              void *arguments)
{
    static _Thread_local bool is_pinned;
    if (!eid) {
        runtime_ecall = index;
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    if (!is_worker_entering(index, arguments)) {
        enclave = eid;
        crossings++;
    } else if (!is_pinned) {
        probe_pin(true);
        is_pinned = true;
    }
    return __real_sgx_ecall(eid, index, ocalls, arguments);
}

/* Only its proxy knows the id of the runtime's ECall, so this calls that for no enclave. */
OVS_CONSTRUCTOR(learn_runtime_ecall)
{
    hotcall_enter(0, NULL);
}

struct traffic probe_traffic(void)
{
    const struct hotcall *runtime = with_worker();
    uint64_t hot = runtime ? hotcall_count(runtime, HOTCALL_HOT) : 0;
    return (struct traffic){crossings + hot, crossings};
}

void probe_flush(void)
{
    if (&flowtable_gate) {
        hotcall_gate_flush(&flowtable_gate);
    }
}

/* Sends empty graphs, as a busy controller would send requests, until the worker takes them. */
void probe_wake_worker(void)
{
    static struct hotcall_graph nothing;
    hotcall_graph_init(&nothing);
    uint64_t limit = probe_wall_ns() + WAKING_LIMIT_NS;
    struct hotcall *runtime = with_worker();
    for (int taken = 0; runtime && taken < AWAKE_AFTER_REQUESTS && probe_wall_ns() < limit;) {
        uint64_t before = hotcall_count(runtime, HOTCALL_HOT);
        hotcall_run(runtime, &nothing, NULL);
        taken = hotcall_count(runtime, HOTCALL_HOT) > before ? taken + 1 : 0;
    }
}

/* No ECall has this id, so the enclave refuses each request as soon as it has read it. */
void probe_make_empty_trips(unsigned int count)
{
    struct hotcall *runtime = with_worker();
    for (unsigned int i = 0; runtime && i < count; i++) {
        hotcall_call(runtime, UINT32_MAX, NULL, 0, NULL);
    }
}

static void backend(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                    void *aux OVS_UNUSED)
{
    const char *(*describe)(void) = dlsym(RTLD_DEFAULT, "callfold_describe_backend");
    unixctl_command_reply(conn, describe ? describe() : NULL);
}

OVS_CONSTRUCTOR(register_backend)
{
    unixctl_command_register("probe/backend", "", 0, 0, backend, NULL);
}
