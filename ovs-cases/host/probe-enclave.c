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

/* A patched switch on the hot channel has both. */
static struct hotcall *ordinary, *with_worker;

/* Only a patched switch has these. */
extern struct hotcall_gate flowtable_gate __attribute__((weak));
void hotcall_gate_flush(struct hotcall_gate *gate) __attribute__((weak));

static atomic_uint_fast64_t plain_ecalls;
/* The runtime counts its own ECalls, and leaves out those in which its worker polls. */
static _Thread_local bool in_runtime;

WRAPS(sgx_ecall);
sgx_status_t __wrap_sgx_ecall(const sgx_enclave_id_t eid, const int index, const void *ocalls,
                              void *arguments)
{
    if (!in_runtime) {
        plain_ecalls++;
    }
    return __real_sgx_ecall(eid, index, ocalls, arguments);
}

static sgx_status_t enter(sgx_enclave_id_t eid, void *request)
{
    in_runtime = true;
    sgx_status_t status = hotcall_enter(eid, request);
    in_runtime = false;
    return status;
}

WRAPS(hotcall_open);
struct hotcall *__wrap_hotcall_open(sgx_enclave_id_t eid, __typeof__(enter) *given OVS_UNUSED,
                                    enum hotcall_route route)
{
    probe_pin(true);
    struct hotcall *runtime = __real_hotcall_open(eid, enter, route);
    probe_pin(false);
    *(route == HOTCALL_ORDINARY ? &ordinary : &with_worker) = runtime;
    return runtime;
}

static uint64_t count(const struct hotcall *runtime, enum hotcall_route route)
{
    return runtime ? hotcall_count(runtime, route) : 0;
}

struct traffic probe_traffic(void)
{
    uint64_t crossings =
        plain_ecalls + count(ordinary, HOTCALL_ORDINARY) + count(with_worker, HOTCALL_ORDINARY);
    return (struct traffic){crossings + count(with_worker, HOTCALL_HOT), crossings};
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
    for (int taken = 0; with_worker && taken < AWAKE_AFTER_REQUESTS && probe_wall_ns() < limit;) {
        uint64_t before = hotcall_count(with_worker, HOTCALL_HOT);
        hotcall_run(with_worker, &nothing, NULL);
        taken = hotcall_count(with_worker, HOTCALL_HOT) > before ? taken + 1 : 0;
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
