/* Replacements for the uRTS's entry points. The library is preloaded, so the dynamic linker binds
 * the program's calls to these functions, which pass them to the engine or the real uRTS. */
#include "preload.h"

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    FIND_REAL(real, sgx_ecall)
    return engine_ecall(
        &(struct engine_request){eid, index, ocall_table, ms, real, session_prepare, real});
}

EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    FIND_REAL(real, sgx_ecall_switchless)
    FIND_REAL(ordinary, sgx_ecall)
    return engine_ecall(
        &(struct engine_request){eid, index, ocall_table, ms, real, session_prepare, ordinary});
}

static sgx_status_t announce_if_created(sgx_status_t status, const sgx_enclave_id_t *eid,
                                        const char *file, uint64_t file_version)
{
    if (status == SGX_SUCCESS) {
        /* Look up the real sgx_ecall now, because the first ECall may come on a stack that is too
         * small for the dynamic linker. */
        urts_real(URTS_sgx_ecall);
        engine_announce(*eid, (struct enclave_file){file, file_version});
    }
    return status;
}

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    FIND_REAL(real, sgx_create_enclave)
    uint64_t file_version = session_file_version(file_name);
    return announce_if_created(real(file_name, debug, token, token_updated, eid, attributes), eid,
                               file_name, file_version);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    FIND_REAL(real, sgx_create_enclave_ex)
    uint64_t file_version = session_file_version(file_name);
    return announce_if_created(
        real(file_name, debug, token, token_updated, eid, attributes, features, feature_data), eid,
        file_name, file_version);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    FIND_REAL(real, sgx_create_enclave_from_buffer_ex)
    return announce_if_created(real(image, size, debug, eid, attributes, features, feature_data),
                               eid, NULL, 0);
}

EXPORT sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                                 sgx_launch_token_t *token, int *token_updated,
                                                 sgx_enclave_id_t *eid,
                                                 sgx_misc_attribute_t *attributes,
                                                 uint8_t *sealed_key)
{
    FIND_REAL(real, sgx_create_encrypted_enclave)
    uint64_t file_version = session_file_version(file_name);
    return announce_if_created(
        real(file_name, debug, token, token_updated, eid, attributes, sealed_key), eid, file_name,
        file_version);
}

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    FIND_REAL(real, sgx_destroy_enclave)
    engine_close(eid);
    return real(eid);
}
