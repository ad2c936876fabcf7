/* Adds `ovs-appctl crossings/show`, which replies with two totals: how often any thread has entered
 * the enclave, a worker too, and the nanoseconds for which all threads have run. */
#include <config.h>

#include <stdatomic.h>
#include <time.h>

#include "flowtable_u.h"
#include "unixctl.h"
#include "util.h"

static atomic_uint_fast64_t crossings;

__typeof__(sgx_ecall) __real_sgx_ecall, __wrap_sgx_ecall;

sgx_status_t __wrap_sgx_ecall(const sgx_enclave_id_t eid, const int index, const void *ocalls,
                              void *arguments)
{
    crossings++;
    return __real_sgx_ecall(eid, index, ocalls, arguments);
}

static void show(struct unixctl_conn *conn, int argc OVS_UNUSED, const char *argv[] OVS_UNUSED,
                 void *aux OVS_UNUSED)
{
    struct timespec used = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    char *text = xasprintf("%" PRIu64 " %" PRIu64, (uint64_t)crossings,
                           (uint64_t)used.tv_sec * 1000000000 + (uint64_t)used.tv_nsec);
    unixctl_command_reply(conn, text);
    free(text);
}

OVS_CONSTRUCTOR(register_crossings)
{
    unixctl_command_register("crossings/show", "", 0, 0, show, NULL);
}
