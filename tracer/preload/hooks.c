/* The uRTS's entry points, which the dynamic linker binds here first, or we patch in later. */
#include <errno.h>

#include "detour.h"
#include "interpose.h"
#include "preload.h"

typedef __typeof__(sgx_ecall) ecall_function;

static __attribute__((noinline)) void *resolve(void *_Atomic *cache, const char *name)
{
    int saved = errno;
    control_start();
    void *function = urts_next(name);
    errno = saved;
    *cache = function;
    return function;
}

static inline void *real_function(void *_Atomic *cache, const char *name)
{
    void *function = *cache;
    return function ? function : resolve(cache, name);
}

/* Declares `real`, the uRTS's own function, or returns an error if there is none. */
#define FIND_REAL(name)                                                                            \
    static void *_Atomic cache;                                                                    \
    __typeof__(name) *real = (__typeof__(name) *)real_function(&cache, #name);                     \
    if (!real) {                                                                                   \
        return SGX_ERROR_UNEXPECTED;                                                               \
    }

static struct entry_point {
    void *_Atomic real;
    const char *name;
    unsigned flags;
} ordinary = {NULL, "sgx_ecall", 0},
  switchless = {NULL, "sgx_ecall_switchless", CALL_ROUTE *ROUTE_INTEL};

void *hooks_real_ecall(void)
{
    return real_function(&ordinary.real, ordinary.name);
}

static __attribute__((noinline)) sgx_status_t traced_ecall(sgx_enclave_id_t eid, int index,
                                                           const void *table, void *ms,
                                                           struct entry_point *entry,
                                                           void **return_place)
{
    ecall_function *real = (ecall_function *)real_function(&entry->real, entry->name);
    if (!real) {
        return SGX_ERROR_UNEXPECTED;
    }
    const void *watched = ocalls_substitute(table, eid);
    watched = watched ? watched : ocalls_watch(table, eid);
    if (dormant()) {
        return real(eid, index, watched, ms);
    }
    struct request request = {entry->flags, index, eid, table, ms, return_place};
    struct call *call = call_enter(&request);
    sgx_status_t status = real(eid, index, watched, ms);
    call_exit(call, &request, status);
    return status;
}

/* Dormant, this is a few loads and a jump. */
static inline __attribute__((always_inline)) sgx_status_t
ecall(sgx_enclave_id_t eid, int index, const void *table, void *ms, struct entry_point *entry)
{
    ecall_function *real = (ecall_function *)entry->real;
    const void *watched = real && dormant() ? ocalls_substitute(table, eid) : NULL;
    if (watched) {
        return real(eid, index, watched, ms);
    }
    return traced_ecall(eid, index, table, ms, entry, (void **)__builtin_frame_address(0) + 1);
}

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    return ecall(eid, index, ocall_table, ms, &ordinary);
}

EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    return ecall(eid, index, ocall_table, ms, &switchless);
}

static sgx_status_t untraced_ecall(sgx_enclave_id_t eid, int index, const void *table, void *ms)
{
    return ((ecall_function *)hooks_real_ecall())(eid, index, ocalls_watch(table, eid), ms);
}

EXPORT sgx_status_t callfold_trace_detour(struct detour *detour)
{
    if (dormant()) {
        return detour->make(detour);
    }
    void *return_place = (void **)__builtin_frame_address(0) + 1;
    struct request request = {
        CALL_ROUTE * detour->route + CALL_OCALL * detour->is_ocall,
        detour->id,
        detour->eid,
        detour->table,
        detour->ms,
        detour->is_ocall ? (void *)ocalls_original(detour->table)->bridges[detour->id]
                         : return_place,
    };
    detour->ecall = untraced_ecall;
    struct call *call = call_enter(&request);
    sgx_status_t status = detour->make(detour);
    if (call) {
        call->fell_back = detour->fell_back;
    }
    call_exit(call, &request, status);
    return status;
}

/* One form of sgx_create_enclave may call another. The outer one's record then replaces the inner
 * one's, which no call refers to. */
static sgx_status_t created(sgx_status_t status, const sgx_enclave_id_t *eid, const char *file)
{
    if (status == SGX_SUCCESS) {
        enclave_created(*eid, file);
    }
    return status;
}

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    FIND_REAL(sgx_create_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes);
    return created(status, eid, file_name);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    FIND_REAL(sgx_create_enclave_ex)
    sgx_status_t status =
        real(file_name, debug, token, token_updated, eid, attributes, features, feature_data);
    return created(status, eid, file_name);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    FIND_REAL(sgx_create_enclave_from_buffer_ex)
    sgx_status_t status = real(image, size, debug, eid, attributes, features, feature_data);
    return created(status, eid, NULL);
}

EXPORT sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                                 sgx_launch_token_t *token, int *token_updated,
                                                 sgx_enclave_id_t *eid,
                                                 sgx_misc_attribute_t *attributes,
                                                 uint8_t *sealed_key)
{
    FIND_REAL(sgx_create_encrypted_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes, sealed_key);
    return created(status, eid, file_name);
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

// clang-format off
#define HOOK(name) {#name, (void *)(name)}
// clang-format on

/* The library is linked with -Bsymbolic, so these are our functions even when it is injected. */
size_t hooks_patch(void)
{
    static const struct replacement hooks[] = {
        HOOK(sgx_ecall),
        HOOK(sgx_ecall_switchless),
        HOOK(sgx_create_enclave),
        HOOK(sgx_create_enclave_ex),
        HOOK(sgx_create_enclave_from_buffer_ex),
        HOOK(sgx_create_encrypted_enclave),
        HOOK(sgx_destroy_enclave),
    };
    return patch_imports(hooks, sizeof hooks / sizeof *hooks);
}
