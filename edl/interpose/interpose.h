/* Puts a library between a program and its uRTS. The tracer and the library of `callfold run` both
 * compile this folder in. Each defines functions with the names of the uRTS's entry points, which
 * are called its hooks. */
#ifndef CALLFOLD_EDL_INTERPOSE_H
#define CALLFOLD_EDL_INTERPOSE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "../host_thread.h"
#include "../urts.h"
#include "sgx_urts.h"

sgx_status_t sgx_create_encrypted_enclave(const char *file_name, int debug,
                                          sgx_launch_token_t *token, int *token_updated,
                                          sgx_enclave_id_t *eid, sgx_misc_attribute_t *attributes,
                                          uint8_t *sealed_key);

#define EXPORT __attribute__((visibility("default")))

/* Hidden visibility lets the code reach the variables below directly, and not through the GOT. */
#pragma GCC visibility push(hidden)

enum urts_function {
    URTS_sgx_ecall,
    URTS_sgx_ecall_switchless,
    URTS_sgx_create_enclave,
    URTS_sgx_create_enclave_ex,
    URTS_sgx_create_enclave_from_buffer_ex,
    URTS_sgx_create_encrypted_enclave,
    URTS_sgx_destroy_enclave,
    N_URTS_FUNCTIONS,
};

/* One function that a hook stands in for. */
struct replacement {
    const char *symbol;
    void *hook;
    /* The function that the program would have called without the hook, or NULL until it is
     * known. */
    void *_Atomic real;
};

/* ---- lookup.c ---- */

extern struct replacement urts_functions[N_URTS_FUNCTIONS];
extern struct replacement dlsym_replacement, dlclose_replacement;
/* Goes up at each dlclose(), after which another library may be loaded at the same addresses. */
extern _Atomic unsigned unload_count;
/* Returns the path of a loaded library that has "_urts" in its file name, or NULL. */
const char *urts_loaded(void);
void *urts_find_real(enum urts_function function);

/* Returns the function that a hook stands in for, or NULL if no uRTS is loaded that has it. */
static inline void *urts_real(enum urts_function function)
{
    void *real = atomic_load_explicit(&urts_functions[function].real, memory_order_acquire);
    return real ? real : urts_find_real(function);
}

/* For use in a hook: declares `variable` as a pointer to the real function `name`. If there is
 * none, the hook returns an error. */
#define FIND_REAL(variable, name)                                                                  \
    __typeof__(name) *(variable) = (__typeof__(name) *)urts_real(URTS_##name);                     \
    if (!(variable)) {                                                                             \
        return SGX_ERROR_UNEXPECTED;                                                               \
    }

/* ---- patch.c ---- */

/* Points every loaded object's imports of a function at its hook, except for those that are bound
 * to some other hook. patch_undo() does not revert this. */
void patch_imports_permanently(const struct replacement *replacement);

/* The next four functions share a list of patches to undo, so their caller must hold a lock. */

/* Points every loaded object's imports of a function at its hook, and returns how many. */
size_t patch_imports(const struct replacement *replacement);
/* Points the program's global variables that hold the real function's address at the hook, and
 * returns how many. */
size_t patch_pointers(const struct replacement *replacement);
/* Stores `value` in a slot of a loaded object, even a read-only one. Returns whether it could. */
bool patch_word(void *const *slot, void *value);
/* Reverts the listed patches, except where a slot has changed again since. */
void patch_undo(void);

/* Returns whether the page that contains `address` can be read, without risking a fault. */
bool is_page_readable(const void *address);

/* ---- shared_memory.c ---- */

/* Maps `size` bytes of the memory that callfold shares with this process, or all of it if `size` is
 * 0. Returns NULL and sets errno on failure.
 *
 * `paths` comes from handover.py, and lists one or more paths to try, separated by spaces. Each
 * names the memory's file, or a socket that hands its descriptor over; "@" begins an abstract
 * socket's name. The memory must begin with `token`. */
void *shared_memory_map(uint64_t token, const char *paths, size_t size);

#pragma GCC visibility pop

#endif
