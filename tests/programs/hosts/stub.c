/* Stands in for the uRTS, which it loads from $URTS. With KEEPS, it looks sgx_ecall up only once.
 * With ASKS_FIRST, it first asks whether the uRTS is there.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "sgx_edger8r.h"
#include "sgx_urts.h"

static void *look_up(const char *name)
{
    static void *urts;
#ifdef ASKS_FIRST
    if (!urts && dlsym(RTLD_DEFAULT, name)) {
        abort(); /* nothing has loaded the uRTS yet */
    }
#endif
    urts = urts ? urts : dlopen(getenv("URTS"), RTLD_NOW);
    if (!urts) {
        abort();
    }
    return dlsym(urts, name);
}

sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                int *token_updated, sgx_enclave_id_t *eid,
                                sgx_misc_attribute_t *attributes)
{
    __typeof__(sgx_create_enclave) *real = look_up("sgx_create_enclave");
    return real(file_name, debug, token, token_updated, eid, attributes);
}

sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    static __typeof__(sgx_ecall) *real;
#ifdef KEEPS
    real = real ? real : look_up("sgx_ecall");
#else
    real = look_up("sgx_ecall");
#endif
    return real(eid, index, ocall_table, ms);
}
