/* Keeps a runtime for as long as the enclave lasts. The linker puts these two around the glue's. */
#include "switchless.h"

#include <sgx_urts.h>

#include "util.h"

#ifndef RUNTIME_ROUTE
#define RUNTIME_ROUTE HOTCALL_HOT
#endif

struct hotcall *switchless_runtime;

__typeof__(sgx_create_enclave) __real_sgx_create_enclave, __wrap_sgx_create_enclave;
__typeof__(sgx_destroy_enclave) __real_sgx_destroy_enclave, __wrap_sgx_destroy_enclave;

sgx_status_t __wrap_sgx_create_enclave(const char *path, const int debug, sgx_launch_token_t *token,
                                       int *updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    sgx_status_t status = __real_sgx_create_enclave(path, debug, token, updated, eid, attributes);
    if (status != SGX_SUCCESS) {
        return status;
    }
    switchless_runtime = hotcall_open(*eid, hotcall_enter, RUNTIME_ROUTE);
    return switchless_runtime ? SGX_SUCCESS : SGX_ERROR_OUT_OF_MEMORY;
}

sgx_status_t __wrap_sgx_destroy_enclave(const sgx_enclave_id_t eid)
{
    hotcall_stop(switchless_runtime);
    return __real_sgx_destroy_enclave(eid);
}
