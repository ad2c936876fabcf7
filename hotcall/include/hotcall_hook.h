/* Redirects a patched program's ECalls to the gate, and tells the gate when an enclave is created
 * or destroyed. It does so by defining the uRTS's function names as macros.
 *
 * hotcall_gate.edl has NAME_u.h include this file. So the macros apply to the generated proxies
 * themselves, and no ECall can bypass the gate, whoever makes it. The gate is a shared library, so
 * that a program and its own libraries have one queue and one set of caches between them. */
#ifndef CALLFOLD_HOTCALL_HOOK_H
#define CALLFOLD_HOTCALL_HOOK_H

#include "sgx_edger8r.h"
#include "sgx_urts.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct hotcall_gate;
/* The type of the uRTS's sgx_ecall and sgx_ecall_switchless. */
typedef sgx_status_t hotcall_entry(sgx_enclave_id_t eid, int id, const void *table, void *ms);

/* Hands an ECall to the engine, in place of sgx_ecall. `entry` is the uRTS function that the proxy
 * meant to call. `gate` is the address of hotcall_gate_of_module, which is NULL if the caller's
 * program or library has no rules. */
sgx_status_t hotcall_gate_ecall(sgx_enclave_id_t eid, int id, const void *table, void *ms,
                                hotcall_entry *entry, const struct hotcall_gate *const *gate);
/* Tells the gate that the enclave `*eid` was created, if `status` is SGX_SUCCESS, and returns
 * `status`. The engine folds only the calls of enclaves whose creation it was told of. */
sgx_status_t hotcall_gate_created(sgx_status_t status, const sgx_enclave_id_t *eid);
/* Makes the enclave's deferred calls, ends the gate's threads for it, and wipes what the gate kept
 * of it. Call this before the enclave is destroyed. */
void hotcall_gate_close(sgx_enclave_id_t eid);

#pragma GCC visibility pop

/* Points to the gate of this program or library. NAME_gate_u.h defines it, once for the program and
 * once for each library that includes that header. */
extern const struct hotcall_gate *const hotcall_gate_of_module
    __attribute__((weak, visibility("hidden")));

/* Calls the real sgx_ecall, whose name the macro below takes over. */
static __inline__ sgx_status_t hotcall_urts_ecall(sgx_enclave_id_t eid, int id, const void *table,
                                                  void *ms)
{
    return sgx_ecall(eid, id, table, ms);
}

#define sgx_ecall(eid, id, table, ms)                                                              \
    hotcall_gate_ecall(eid, id, table, ms, hotcall_urts_ecall, &hotcall_gate_of_module)
#define sgx_ecall_switchless(eid, id, table, ms)                                                   \
    hotcall_gate_ecall(eid, id, table, ms, sgx_ecall_switchless, &hotcall_gate_of_module)

static __inline__ sgx_status_t hotcall_create_enclave(const char *file, int debug,
                                                      sgx_launch_token_t *token, int *updated,
                                                      sgx_enclave_id_t *eid,
                                                      sgx_misc_attribute_t *attributes)
{
    return hotcall_gate_created(sgx_create_enclave(file, debug, token, updated, eid, attributes),
                                eid);
}

static __inline__ sgx_status_t
hotcall_create_enclave_ex(const char *file, int debug, sgx_launch_token_t *token, int *updated,
                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                          uint32_t features, const void *feature_data[32])
{
    return hotcall_gate_created(
        sgx_create_enclave_ex(file, debug, token, updated, eid, attributes, features, feature_data),
        eid);
}

static __inline__ sgx_status_t hotcall_destroy_enclave(sgx_enclave_id_t eid)
{
    hotcall_gate_close(eid);
    return sgx_destroy_enclave(eid);
}

#define sgx_create_enclave hotcall_create_enclave
#define sgx_create_enclave_ex hotcall_create_enclave_ex
#define sgx_destroy_enclave hotcall_destroy_enclave

/* Not every SDK declares the next two ways to create an enclave. So they are wrapped by macros,
 * which compile without a declaration as long as they are not used. */
// clang-format off
#define HOTCALL_CREATING_(eid, create)                                                             \
    (__extension__({                                                                               \
        sgx_enclave_id_t *hotcall_eid_ = (eid);                                                    \
        hotcall_gate_created(create, hotcall_eid_);                                                \
    }))
#define sgx_create_enclave_from_buffer_ex(image, size, debug, eid, attributes, features, data)     \
    HOTCALL_CREATING_(eid, sgx_create_enclave_from_buffer_ex(image, size, debug, hotcall_eid_,     \
                                                             attributes, features, data))
#define sgx_create_encrypted_enclave(file, debug, token, updated, eid, attributes, key)            \
    HOTCALL_CREATING_(eid, sgx_create_encrypted_enclave(file, debug, token, updated, hotcall_eid_, \
                                                        attributes, key))
// clang-format on

#ifdef __cplusplus
}
#endif

#endif
