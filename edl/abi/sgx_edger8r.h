/* The functions of the SGX SDK that generated proxies and bridges call. */
#ifndef CALLFOLD_SGX_EDGER8R_H
#define CALLFOLD_SGX_EDGER8R_H

#include <stddef.h>

#include "sgx_eid.h"
#include "sgx_error.h"

#define SGX_CDECL

#ifdef __cplusplus
extern "C" {
#endif

sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms);
sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                  void *ms);

sgx_status_t sgx_ocall(unsigned int index, void *ms);
void *sgx_ocalloc(size_t size);
void sgx_ocfree(void);

#ifdef __cplusplus
}
#endif

#endif
