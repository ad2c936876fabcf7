/* The entry points of the SGX SDK's untrusted runtime. */
#ifndef CALLFOLD_SGX_URTS_H
#define CALLFOLD_SGX_URTS_H

#include <stddef.h>
#include <stdint.h>

#include "sgx_eid.h"
#include "sgx_error.h"

#if !defined(NDEBUG) || defined(EDEBUG)
#define SGX_DEBUG_FLAG 1
#else
#define SGX_DEBUG_FLAG 0
#endif

typedef uint8_t sgx_launch_token_t[1024];

typedef struct {
    uint64_t flags, xfrm;
} sgx_attributes_t;

typedef struct {
    sgx_attributes_t secs_attr;
    uint32_t misc_select;
} sgx_misc_attribute_t;

#ifdef __cplusplus
extern "C" {
#endif

sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                int *token_updated, sgx_enclave_id_t *eid,
                                sgx_misc_attribute_t *attributes);
sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug, sgx_launch_token_t *token,
                                   int *token_updated, sgx_enclave_id_t *eid,
                                   sgx_misc_attribute_t *attributes, uint32_t features,
                                   const void *feature_data[32]);
sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                               sgx_enclave_id_t *eid,
                                               sgx_misc_attribute_t *attributes, uint32_t features,
                                               const void *feature_data[32]);
sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid);

#ifdef __cplusplus
}
#endif

#endif
