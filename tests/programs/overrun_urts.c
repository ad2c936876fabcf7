/* A mock in front of the uRTS. Once the program has set MOCK_STACK_OVERRUN in its environment, the
 * next ECall that gets here overruns its stack. As in Intel's trts, that crashes the enclave. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "sgx_edger8r.h"

sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    static _Atomic sgx_enclave_id_t crashed;
    sgx_enclave_id_t none = 0;
    if (getenv("MOCK_STACK_OVERRUN") && atomic_compare_exchange_strong(&crashed, &none, eid)) {
        return SGX_ERROR_STACK_OVERRUN;
    }
    __typeof__(sgx_ecall) *real = (__typeof__(sgx_ecall) *)dlsym(RTLD_NEXT, "sgx_ecall");
    return eid == crashed ? SGX_ERROR_ENCLAVE_CRASHED : real(eid, index, ocall_table, ms);
}
