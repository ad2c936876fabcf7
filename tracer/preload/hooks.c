/* The uRTS's entry points, which the dynamic linker binds here first. */
#include <errno.h>
#include <link.h>

#include "preload.h"
#include "sgx_urts.h"

typedef __typeof__(sgx_ecall) ecall_function;

sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint8_t *sealed_key);

static int name_urts(struct dl_phdr_info *object, size_t size, void *result)
{
    const char *file = strrchr(object->dlpi_name, '/');
    (void)size;
    *(const char **)result = object->dlpi_name;
    return file && strstr(file, "_urts");
}

static void *resolve(void *_Atomic *cache, const char *name)
{
    if (*cache) {
        return *cache;
    }
    int saved = errno;
    const char *urts;
    session_join();
    void *function = dlsym(RTLD_NEXT, name);
    /* A plug-in's uRTS is outside the global scope. The handle is kept, so the code stays. */
    if (!function && dl_iterate_phdr(name_urts, &urts)) {
        void *library = dlopen(urts, RTLD_LAZY | RTLD_NOLOAD);
        function = library ? dlsym(library, name) : NULL;
    }
    errno = saved;
    *cache = function;
    return function;
}

/* Declares `real`, the uRTS's own function, or returns an error if there is none. */
#define FIND_REAL(name)                                                                            \
    static void *_Atomic cache;                                                                    \
    __typeof__(name) *real = (__typeof__(name) *)resolve(&cache, #name);                           \
    if (!real) {                                                                                   \
        return SGX_ERROR_UNEXPECTED;                                                               \
    }

static inline __attribute__((always_inline)) sgx_status_t
traced_ecall(ecall_function *real, unsigned flags, sgx_enclave_id_t eid, int index,
             const void *table, void *ms)
{
    if (!recording()) {
        return real(eid, index, table, ms);
    }
    uint32_t enclave = enclave_number(eid);
    flags |= ocalls_fit_edl(table) ? CALL_DESCRIBED : 0;
    table = ocalls_wrap(table, enclave);
    struct call *call = call_enter(flags, enclave, index, ms, __builtin_return_address(0));
    sgx_status_t status = real(eid, index, table, ms);
    call_exit(call, status);
    return status;
}

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    FIND_REAL(sgx_ecall)
    return traced_ecall(real, 0, eid, index, ocall_table, ms);
}

EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    FIND_REAL(sgx_ecall_switchless)
    return traced_ecall(real, CALL_SWITCHLESS, eid, index, ocall_table, ms);
}

static sgx_status_t created(sgx_status_t status, const sgx_enclave_id_t *eid, const char *file,
                            void *real)
{
    if (status == SGX_SUCCESS) {
        enclave_created(*eid, file, real);
    }
    return status;
}

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    FIND_REAL(sgx_create_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes);
    return created(status, eid, file_name, (void *)real);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    FIND_REAL(sgx_create_enclave_ex)
    sgx_status_t status =
        real(file_name, debug, token, token_updated, eid, attributes, features, feature_data);
    return created(status, eid, file_name, (void *)real);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    FIND_REAL(sgx_create_enclave_from_buffer_ex)
    sgx_status_t status = real(image, size, debug, eid, attributes, features, feature_data);
    return created(status, eid, NULL, (void *)real);
}

EXPORT sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                                 sgx_launch_token_t *token, int *token_updated,
                                                 sgx_enclave_id_t *eid,
                                                 sgx_misc_attribute_t *attributes,
                                                 uint8_t *sealed_key)
{
    FIND_REAL(sgx_create_encrypted_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes, sealed_key);
    return created(status, eid, file_name, (void *)real);
}

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    FIND_REAL(sgx_destroy_enclave)
    sgx_status_t status = real(eid);
    if (status == SGX_SUCCESS) {
        enclave_destroyed(eid);
    }
    return status;
}
