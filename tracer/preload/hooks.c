/* The hooks that stand in for the uRTS's entry points. If the tracer is preloaded, the dynamic
 * linker binds the program to them. If it is injected, hooks_patch() does so. */
#include "detour.h"
#include "preload.h"

typedef __typeof__(sgx_ecall) ecall_function;

static __attribute__((noinline)) sgx_status_t traced_ecall(sgx_enclave_id_t eid, int index,
                                                           const void *table, void *ms,
                                                           enum urts_function function,
                                                           void **return_place)
{
    ecall_function *real = (ecall_function *)urts_real(function);
    if (!real) {
        return SGX_ERROR_UNEXPECTED;
    }
    const void *watched = ocalls_substitute(table, eid);
    watched = watched ? watched : ocalls_watch(table, eid);
    if (dormant()) {
        return real(eid, index, watched, ms);
    }
    unsigned flags = function == URTS_sgx_ecall ? 0 : CALL_ROUTE * ROUTE_INTEL;
    struct request request = {flags, index, eid,
                              table, ms,    .site = {return_place, __builtin_frame_address(0)}};
    struct call *call = call_enter(&request);
    sgx_status_t status = real(eid, index, watched, ms);
    call_exit(call, &request, status);
    return status;
}

/* While the tracer is dormant, this costs a few loads and a jump. */
static inline __attribute__((always_inline)) sgx_status_t
ecall(sgx_enclave_id_t eid, int index, const void *table, void *ms, enum urts_function function)
{
    ecall_function *real = (ecall_function *)urts_functions[function].real;
    const void *watched = real && dormant() ? ocalls_substitute(table, eid) : NULL;
    if (watched) {
        return real(eid, index, watched, ms);
    }
    return traced_ecall(eid, index, table, ms, function, (void **)__builtin_frame_address(0) + 1);
}

EXPORT sgx_status_t sgx_ecall(sgx_enclave_id_t eid, int index, const void *ocall_table, void *ms)
{
    return ecall(eid, index, ocall_table, ms, URTS_sgx_ecall);
}

EXPORT sgx_status_t sgx_ecall_switchless(sgx_enclave_id_t eid, int index, const void *ocall_table,
                                         void *ms)
{
    return ecall(eid, index, ocall_table, ms, URTS_sgx_ecall_switchless);
}

static sgx_status_t untraced_ecall(sgx_enclave_id_t eid, int index, const void *table, void *ms)
{
    return ((ecall_function *)urts_real(URTS_sgx_ecall))(eid, index, ocalls_watch(table, eid), ms);
}

/* Records a call that the engine makes without the uRTS, such as a hot call: see detour.h. */
EXPORT sgx_status_t callfold_trace_detour(struct detour *detour)
{
    if (dormant()) {
        return detour->make(detour);
    }
    void **frame = __builtin_frame_address(0);
    struct request request = {
        CALL_ROUTE * detour->route + CALL_OCALL * detour->is_ocall,
        detour->id,
        detour->eid,
        detour->table,
        detour->ms,
        detour->is_ocall ? (void *)ocalls_original(detour->table)->bridges[detour->id] : NULL,
        {frame + 1, detour->is_ocall ? NULL : frame},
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

/* Notes the result of any form of sgx_create_enclave. One form may call another, and the outer
 * form's record then replaces the inner one's, which no call refers to. */
static sgx_status_t after_creation(void *real, sgx_status_t status, const sgx_enclave_id_t *eid,
                                   const char *file, bool is_debug)
{
    control_start();
    if (status == SGX_SUCCESS) {
        /* sgx_ecall is looked up now, since the first ECall may come on a stack that is too small
         * for the loader. */
        void *ecall = urts_real(URTS_sgx_ecall);
        enclaves_describe_urts(ecall ? ecall : real);
        enclave_created(*eid, file, is_debug);
    } else {
        enclave_creation_failed(status);
    }
    return status;
}

EXPORT sgx_status_t sgx_create_enclave(const char *file_name, int debug, sgx_launch_token_t *token,
                                       int *token_updated, sgx_enclave_id_t *eid,
                                       sgx_misc_attribute_t *attributes)
{
    FIND_REAL(real, sgx_create_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes);
    return after_creation((void *)real, status, eid, file_name, debug);
}

EXPORT sgx_status_t sgx_create_enclave_ex(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint32_t features, const void *feature_data[32])
{
    FIND_REAL(real, sgx_create_enclave_ex)
    sgx_status_t status =
        real(file_name, debug, token, token_updated, eid, attributes, features, feature_data);
    return after_creation((void *)real, status, eid, file_name, debug);
}

EXPORT sgx_status_t sgx_create_enclave_from_buffer_ex(uint8_t *image, size_t size, int debug,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes,
                                                      uint32_t features,
                                                      const void *feature_data[32])
{
    FIND_REAL(real, sgx_create_enclave_from_buffer_ex)
    sgx_status_t status = real(image, size, debug, eid, attributes, features, feature_data);
    return after_creation((void *)real, status, eid, NULL, debug);
}

EXPORT sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                                 sgx_launch_token_t *token, int *token_updated,
                                                 sgx_enclave_id_t *eid,
                                                 sgx_misc_attribute_t *attributes,
                                                 uint8_t *sealed_key)
{
    FIND_REAL(real, sgx_create_encrypted_enclave)
    sgx_status_t status = real(file_name, debug, token, token_updated, eid, attributes, sealed_key);
    return after_creation((void *)real, status, eid, file_name, debug);
}

EXPORT sgx_status_t sgx_destroy_enclave(sgx_enclave_id_t eid)
{
    FIND_REAL(real, sgx_destroy_enclave)
    working_set_end(eid);
    enclave_stacks_suspend();
    sgx_status_t status = real(eid);
    if (status == SGX_SUCCESS) {
        enclave_destroyed(eid);
    }
    enclave_stacks_resume();
    return status;
}

size_t hooks_patch(void)
{
    size_t n = 0;
    for (size_t i = 0; i < N_URTS_FUNCTIONS; i++) {
        n += patch_imports(&urts_functions[i]);
    }
    /* The program imports no uRTS function, so it looks them up by itself. It may have stored the
     * address of sgx_ecall, and it may call dlsym() again. */
    if (!n) {
        n = patch_pointers(&urts_functions[URTS_sgx_ecall]) + patch_imports(&dlsym_replacement);
    }
    patch_imports(&dlclose_replacement);
    return n;
}
