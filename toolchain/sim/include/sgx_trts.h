#ifndef CALLFOLD_SGX_TRTS_H
#define CALLFOLD_SGX_TRTS_H

#include <stddef.h>

#include "sgx_error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Both functions return 0 for a range that straddles the enclave's boundary, or that wraps
 * around. */
int sgx_is_within_enclave(const void *address, size_t size);
int sgx_is_outside_enclave(const void *address, size_t size);

sgx_status_t sgx_read_rand(unsigned char *bytes, size_t size);

#ifdef __cplusplus
}
#endif

#endif
