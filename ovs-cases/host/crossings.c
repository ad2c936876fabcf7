/* Adds `ovs-appctl crossings/show`, which replies with three totals: how often any thread has
 * entered the enclave, a worker too; the nanoseconds for which all threads have run; and the
 * transitions, ordinary or hot. `crossings/backend` describes the simulator. */
#include <config.h>

#include "crossings.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

#include "flowtable_u.h"
#include "hotcall.h"
#include "unixctl.h"
#include "util.h"

/* Only a patched switch has these. */
extern const struct hotcall_gate flowtable_gate __attribute__((weak));
void hotcall_gate_flush(const struct hotcall_gate *gate) __attribute__((weak));
struct hotcall *hotcall_gate_workers(sgx_enclave_id_t eid) __attribute__((weak));
/* And only one that calls the runtime by hand has this. */
extern struct hotcall *switchless_runtime __attribute__((weak));

static atomic_uint_fast64_t crossings, entries_of_workers;
static _Atomic sgx_enclave_id_t enclave;
static int runtime_ecall;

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
    static _Thread_local bool has_begun;
    if (!eid) {
        runtime_ecall = index;
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    if (is_worker_entering(index, arguments)) {
        entries_of_workers++;
        if (!has_begun && crossings_worker_begins) {
            crossings_worker_begins();
        }
        has_begun = true;
    } else {
        enclave = eid;
        crossings++;
    }
    return __real_sgx_ecall(eid, index, ocalls, arguments);
}

/* Only its proxy knows the id of the runtime's ECall, so this calls that for no enclave. */
OVS_CONSTRUCTOR(learn_runtime_ecall)
{
    hotcall_enter(0, NULL);
}

struct hotcall *crossings_runtime(void)
{
    if (hotcall_gate_workers) {
        return hotcall_gate_workers(enclave);
    }
    return &switchless_runtime ? switchless_runtime : NULL;
}

struct traffic crossings_traffic(void)
{
    const struct hotcall *runtime = crossings_runtime();
    uint64_t hot = runtime ? hotcall_count(runtime, HOTCALL_HOT) : 0;
    return (struct traffic){crossings + hot, crossings};
}

void crossings_flush(void)
{
    if (&flowtable_gate) {
        hotcall_gate_flush(&flowtable_gate);
    }
}

static void show(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                 void *aux OVS_UNUSED)
{
    crossings_flush();
    struct traffic traffic = crossings_traffic();
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    uint64_t cpu_ns = (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec;
    char *text = xasprintf("%" PRIu64 " %" PRIu64 " %" PRIu64,
                           traffic.crossings + entries_of_workers, cpu_ns, traffic.transitions);
    unixctl_command_reply(conn, text);
    free(text);
}

static void backend(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                    void *aux OVS_UNUSED)
{
    const char *(*describe)(void) = dlsym(RTLD_DEFAULT, "callfold_describe_backend");
    unixctl_command_reply(conn, describe ? describe() : NULL);
}

OVS_CONSTRUCTOR(register_crossings)
{
    unixctl_command_register("crossings/show", "", 0, 0, show, NULL);
    unixctl_command_register("crossings/backend", "", 0, 0, backend, NULL);
}
