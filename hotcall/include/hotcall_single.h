/* Single calls by name. After the function come the arguments that its proxy takes after the
 * enclave's id, with the same types. Part of hotcall.h. */
#ifndef HOTCALL_SINGLE_H
#define HOTCALL_SINGLE_H

#include "hotcall.h"

// clang-format off

/* Makes the call. */
#define HOTCALL_NOW(runtime, function, ...)                                                        \
    hotcall_do_##function(HOTCALL_CALLING_, runtime, NULL, ##__VA_ARGS__)
/* Answers from the cache, or makes the call and stores its result and out buffers. The key is the
 * ECall's id and its arguments, with what the in buffers hold; user_check pointers count as
 * addresses. A call that does not fit the cache is only made. */
#define HOTCALL_CACHED(runtime, cache, function, ...)                                              \
    hotcall_do_##function(HOTCALL_CALLING_, runtime, cache, ##__VA_ARGS__)

/* These two also work inside the enclave. UPDATE stores what the result pointer and the out
 * buffers hold now as the answer to such a call. FORGET takes the same, and ignores those. */
#define HOTCALL_UPDATE(cache, function, ...)                                                       \
    ((void)hotcall_do_##function(HOTCALL_UPDATING_, NULL, cache, ##__VA_ARGS__))
#define HOTCALL_FORGET(cache, function, ...)                                                       \
    ((void)hotcall_do_##function(HOTCALL_FORGETTING_, NULL, cache, ##__VA_ARGS__))

/* Makes an OCall hot. One that allows ECalls, or that makes threads wait, has no name here. */
#define HOTCALL_CHOOSE_OCALL(runtime, function)                                                    \
    hotcall_choose_ocall(runtime, HOTCALL_OCALL_ID_##function, hotcall_bridge_##function)

// clang-format on

/* The rest is for generated code. */

#ifdef __cplusplus
extern "C" {
#endif

enum hotcall_verb_ { HOTCALL_CALLING_, HOTCALL_UPDATING_, HOTCALL_FORGETTING_ };
enum { HOTCALL_IN_ = 1, HOTCALL_OUT_ = 2, HOTCALL_DEEP_ = 4 };

struct hotcall_buffer_ {
    size_t word; /* the one that holds its address */
    uint64_t count, size;
    unsigned flags;
};

struct hotcall_invocation_ {
    const uint64_t *words; /* the id, then the arguments */
    size_t n_words;
    const struct hotcall_buffer_ *buffers;
    size_t n_buffers;
};

sgx_status_t hotcall_memoize_(struct hotcall *runtime, struct hotcall_cache *cache,
                              const struct hotcall_invocation_ *call, uint64_t *result);
/* Without a result, it forgets. */
void hotcall_revise_(struct hotcall_cache *cache, const struct hotcall_invocation_ *call,
                     const uint64_t *result);

#ifdef __cplusplus
}
#endif

static inline uint64_t hotcall_bits_(const void *value, size_t size)
{
    uint64_t word = 0;
    if (size > sizeof word) {
        return (uintptr_t)value;
    }
    __builtin_memcpy(&word, value, size);
    return word;
}

static inline uint64_t hotcall_text_size_(const void *text, size_t width)
{
    uint64_t size = 0;
    for (bool more = text != NULL; more; size += width) {
        more = hotcall_bits_((const char *)text + size, width) != 0;
    }
    return size;
}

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
