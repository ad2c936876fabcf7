/* The uRTS's entry points, which the dynamic linker binds here first. */
#include "interpose.h"
#include "preload.h"

static void *next(void *_Atomic *cache, const char *name)
{
    void *function = *cache;
    if (!function) {
        function = urts_next(name);
        *cache = function;
    }
    return function;
}

/* Declares `real`, the function behind ours, or returns an error if there is none. */
#define FIND(real, name)                                                                           \
    static void *_Atomic real##_cache;                                                             \
    __typeof__(name) *(real) = (__typeof__(name) *)next(&real##_cache, #name);                     \
    if (!(real)) {                                                                                 \
        return SGX_ERROR_UNEXPECTED;                                                               \
    }

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    FIND(real, sgx_ecall)
    return enclaves_ecall(eid, index, ocall_table, ms, real, real);
}

EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    FIND(real, sgx_ecall_switchless)
    FIND(ordinary, sgx_ecall)
    return enclaves_ecall(eid, index, ocall_table, ms, real, ordinary);
}

static sgx_status_t added(sgx_status_t status, const sgx_enclave_id_t *eid, const char *file)
{
    if (status == SGX_SUCCESS) {
        enclaves_add(*eid, file);
    }
    return status;
}

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    FIND(real, sgx_create_enclave)
    return added(real(file_name, debug, token, token_updated, eid, attributes), eid, file_name);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    FIND(real, sgx_create_enclave_ex)
    return added(
        real(file_name, debug, token, token_updated, eid, attributes, features, feature_data), eid,
        file_name);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    FIND(real, sgx_create_enclave_from_buffer_ex)
    return added(real(image, size, debug, eid, attributes, features, feature_data), eid, NULL);
}

EXPORT sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                                 sgx_launch_token_t *token, int *token_updated,
                                                 sgx_enclave_id_t *eid,
                                                 sgx_misc_attribute_t *attributes,
                                                 uint8_t *sealed_key)
{
    FIND(real, sgx_create_encrypted_enclave)
    return added(real(file_name, debug, token, token_updated, eid, attributes, sealed_key), eid,
                 file_name);
}

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    FIND(real, sgx_destroy_enclave)
    enclaves_remove(eid);
    return real(eid);
}
