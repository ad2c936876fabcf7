/* What generated thunks need. A thunk turns 64-bit words into one ECall's arguments. */
#ifndef HOTCALL_THUNK_H
#define HOTCALL_THUNK_H

#include <stddef.h>
#include <stdint.h>

#include "hotcall_wire.h"
#include "sgx_error.h"

#pragma GCC visibility push(hidden)

struct hotcall_context {
    uint64_t *scratch;   /* outside the enclave */
    sgx_status_t status; /* set only by a call that fails, which then gives 0 */
};

/* Argument k is values[in[k]], which may lie outside the enclave and so is read once. Giving
 * only the result lets most thunks end in a jump. */
typedef uint64_t hotcall_thunk(const volatile uint64_t *values, const uint8_t *in,
                               struct hotcall_context *context);

struct hotcall_function {
    hotcall_thunk *thunk; /* NULL where the runtime may not, or cannot, make the call */
    uint32_t n_arguments;
    sgx_status_t refusal;
};

extern const struct hotcall_function hotcall_functions[];
extern const size_t hotcall_n_functions;

/* Copies in from outside, after the same check and fence as a bridge's. */
int hotcall_copy_in(void *inside, uint64_t outside, size_t size);

#pragma GCC visibility pop

/* As the SDK's generated code defines it. */
extern const struct {
    size_t count;
    struct {
        sgx_status_t (*bridge)(void *ms);
        uint8_t is_private, is_switchless;
    } ecalls[];
} g_ecall_table;

/* Calls the SDK's bridge, with `ms` copied to the scratch space, and reads back its first word. */
static inline void hotcall_bridge(size_t id, uint64_t *ms, size_t n_words,
                                  struct hotcall_context *context)
{
    volatile uint64_t *scratch = context->scratch;
    for (size_t i = 0; i < n_words; i++) {
        scratch[i] = ms[i];
    }
    sgx_status_t status = g_ecall_table.ecalls[id].bridge(context->scratch);
    context->status = status;
    ms[0] = status == SGX_SUCCESS ? scratch[0] : 0;
}

static inline int hotcall_take(void *parameter, size_t size, uint64_t word)
{
    if (size > sizeof word) {
        return hotcall_copy_in(parameter, word, size);
    }
    __builtin_memcpy(parameter, &word, size);
    return 1;
}

/* Widens a result to a word, keeping the sign of a signed integer. */
static inline uint64_t hotcall_widen(const void *result, size_t size, int is_signed)
{
    uint64_t word = 0;
    size = size < sizeof word ? size : sizeof word;
    __builtin_memcpy(&word, result, size);
    uint64_t sign = is_signed ? (uint64_t)1 << (8 * size - 1) : 0;
    return (word ^ sign) - sign;
}

#define HOTCALL_TAKE(parameter, word, context)                                                     \
    if (!hotcall_take((void *)&(parameter), sizeof(parameter), word)) {                            \
        (context)->status = SGX_ERROR_INVALID_PARAMETER;                                           \
        return 0;                                                                                  \
    }

// clang-format off
#define HOTCALL_WIDEN(result)                                                                      \
    hotcall_widen(&(result), sizeof(result),                                                       \
                  __extension__ _Generic((result), char: (char)-1 < 0, signed char: 1, short: 1,   \
                                         int: 1, long: 1, long long: 1, default: 0))
// clang-format on

#endif
