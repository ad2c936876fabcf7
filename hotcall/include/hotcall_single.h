/* Macros that make or cache a single call by its name. The arguments after `function` are those
 * that the ECall's proxy takes after the enclave's id, with the same types: a pointer for the
 * result, unless it is void, and then the parameters. Include hotcall.h, not this file. */
#ifndef CALLFOLD_HOTCALL_SINGLE_H
#define CALLFOLD_HOTCALL_SINGLE_H

#include "hotcall_runtime.h"

// clang-format off

/* Makes the ECall `function` by the runtime's route, and returns its sgx_status_t. For example,
 * HOTCALL_NOW(runtime, lookup, &value, key) stands for lookup(eid, &value, key). */
#define HOTCALL_NOW(runtime, function, ...)                                                        \
    hotcall_do_##function(HOTCALL_CALLING_, runtime, NULL, ##__VA_ARGS__)
/* Answers the ECall `function` from `cache`, or else makes it and stores its result and `out`
 * buffers there. Returns an sgx_status_t. The key is the ECall's id, its arguments and the contents
 * of its `in` buffers; of a user_check pointer, only the address counts. A call whose key or value
 * is too large for the cache is made without being cached. */
#define HOTCALL_CACHED(runtime, cache, function, ...)                                              \
    hotcall_do_##function(HOTCALL_CALLING_, runtime, cache, ##__VA_ARGS__)

/* Stores an answer for a call with these arguments, without making the call. The answer is what the
 * result pointer and the `out` buffers hold now. If the result pointer is NULL, or a buffer is both
 * `in` and `out`, the entry is removed instead. This also works inside the enclave. */
#define HOTCALL_UPDATE(cache, function, ...)                                                       \
    ((void)hotcall_do_##function(HOTCALL_UPDATING_, NULL, cache, ##__VA_ARGS__))
/* Removes the cached answer of a call with these arguments. It ignores the result pointer and the
 * contents of the `out` buffers. This also works inside the enclave. */
#define HOTCALL_FORGET(cache, function, ...)                                                       \
    ((void)hotcall_do_##function(HOTCALL_FORGETTING_, NULL, cache, ##__VA_ARGS__))

/* Makes the OCall `function` hot, as hotcall_choose_ocall() describes. It does not compile for an
 * OCall that allows ECalls, is one of Intel's switchless calls, or makes threads sleep or wake. */
#define HOTCALL_CHOOSE_OCALL(runtime, function)                                                    \
    hotcall_choose_ocall(runtime, HOTCALL_OCALL_ID_##function, hotcall_bridge_##function)

// clang-format on

/* ---- The rest of this file is private to the generated code. ---- */

#ifdef __cplusplus
extern "C" {
#endif

enum hotcall_verb_ { HOTCALL_CALLING_, HOTCALL_UPDATING_, HOTCALL_FORGETTING_ };
/* The flags of a buffer. A DEEP buffer holds structs that the bridge copies deeply. */
enum { HOTCALL_IN_ = 1, HOTCALL_OUT_ = 2, HOTCALL_DEEP_ = 4 };

/* A buffer that a call passes, of `count` times `size` bytes. With no flags it is ignored. */
struct hotcall_buffer_ {
    size_t word; /* the index of the call's word that holds the buffer's address */
    uint64_t count, size;
    unsigned flags;
};

struct hotcall_invocation_ {
    const uint64_t *words; /* the id, then the arguments */
    size_t n_words;
    const struct hotcall_buffer_ *buffers;
    size_t n_buffers;
};

/* Answers `call` from the cache, or makes it and stores its answer. */
sgx_status_t hotcall_memoize_(struct hotcall *runtime, struct hotcall_cache *cache,
                              const struct hotcall_invocation_ *call, uint64_t *result);
/* Stores `*result` and the call's output buffers as its answer. If `result` is NULL, removes the
 * call's entry instead. */
void hotcall_revise_(struct hotcall_cache *cache, const struct hotcall_invocation_ *call,
                     const uint64_t *result);

#ifdef __cplusplus
}
#endif

/* Returns the word that stands for an argument: its bits, or its address if it is wider. */
static inline uint64_t hotcall_bits_(const void *value, size_t size)
{
    uint64_t word = 0;
    if (size > sizeof word) {
        return (uintptr_t)value;
    }
    __builtin_memcpy(&word, value, size);
    return word;
}

/* Returns the size in bytes, with the terminator, of a string whose characters have `width` bytes.
 * A NULL string has size 0. */
static inline uint64_t hotcall_text_size_(const void *text, size_t width)
{
    uint64_t size = 0;
    for (bool more = text != NULL; more; size += width) {
        more = hotcall_bits_((const char *)text + size, width) != 0;
    }
    return size;
}

/* Implements HOTCALL_NOW, _CACHED, _UPDATE and _FORGET. `verb` and `cache` tell them apart. */
static inline __attribute__((always_inline)) sgx_status_t
hotcall_dispatch_(enum hotcall_verb_ verb, struct hotcall *runtime, struct hotcall_cache *cache,
                  const struct hotcall_invocation_ *call, void *result, size_t result_size)
{
    uint64_t word = 0;
    sgx_status_t status = SGX_ERROR_FEATURE_NOT_SUPPORTED;
    if (result_size > sizeof word) {
        return status;
    }
    if (verb != HOTCALL_CALLING_) {
        bool updates = verb == HOTCALL_UPDATING_ && (result || !result_size);
        word = updates && result ? hotcall_bits_(result, result_size) : 0;
        hotcall_revise_(cache, call, updates ? &word : NULL);
        return SGX_SUCCESS;
    }
#ifdef HOTCALL_TRUSTED
    (void)runtime;
#else
    status = cache ? hotcall_memoize_(runtime, cache, call, &word)
                   : hotcall_call(runtime, (uint32_t)call->words[0], call->words + 1,
                                  call->n_words - 1, &word);
    if (status == SGX_SUCCESS && result) {
        __builtin_memcpy(result, &word, result_size);
    }
#endif
    return status;
}

#endif
