/* Support for the thunks in the generated NAME_hotcall_t.c. A thunk is a function inside the
 * enclave that turns 64-bit words into one ECall's arguments, and makes the call. */
#ifndef CALLFOLD_HOTCALL_THUNK_H
#define CALLFOLD_HOTCALL_THUNK_H

#include <stddef.h>
#include <stdint.h>

#include "hotcall_wire.h"
#include "sgx_error.h"

/* Some builds compile all of the generated C as C++. */
#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(hidden)

struct hotcall_context {
    uint64_t *scratch;   /* space outside the enclave for a marshalling struct */
    sgx_status_t status; /* where a thunk reports a failure; the thunk then returns 0 */
};

/* Makes one ECall and returns its result. Argument k is values[in[k]], which may lie outside the
 * enclave and so must be read only once. The status goes through `context`, which lets most thunks
 * end in a tail call. */
typedef uint64_t hotcall_thunk(const volatile uint64_t *values, const uint8_t *in,
                               struct hotcall_context *context);

struct hotcall_callable {
    hotcall_thunk *thunk; /* NULL if the runtime may not, or cannot, make the call */
    uint32_t n_arguments;
    sgx_status_t refusal; /* the status that the host gets if `thunk` is NULL */
};

/* The generated file defines this table, which is indexed by ECall id. */
extern const struct hotcall_callable hotcall_functions[];
extern const size_t hotcall_n_functions;

/* Copies `size` bytes from the host's address `outside`, after the same check and fence as in a
 * bridge. Returns 0 if the address is null or the bytes are not all outside the enclave, or else
 * 1. */
int hotcall_copy_in(void *inside, uint64_t outside, size_t size);

#pragma GCC visibility pop

/* The table of the ECalls' bridges, declared as sgx_edger8r's generated code defines it. */
extern const struct hotcall_bridge_table {
    size_t count;
    struct {
        sgx_status_t (*bridge)(void *ms);
        uint8_t is_private, is_switchless;
    } ecalls[];
} g_ecall_table;

#ifdef __cplusplus
}
#endif

/* Makes the ECall `id` through the SDK's bridge, which checks and copies its buffers. The bridge
 * accepts only a marshalling struct outside the enclave, so `ms` is copied to the scratch space
 * first. Afterwards ms[0] holds the result, or 0 if the call failed. */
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

/* Sets a parameter of `size` bytes from its word: to the word's low bytes, or if it is wider than a
 * word, to the host's memory at that address. Returns 0 if that address is not acceptable. */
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

/* In a thunk, sets `parameter` from `word`, or else fails the call and returns from the thunk. */
#define HOTCALL_TAKE(parameter, word, context)                                                     \
    if (!hotcall_take((void *)&(parameter), sizeof(parameter), word)) {                            \
        (context)->status = SGX_ERROR_INVALID_PARAMETER;                                           \
        return 0;                                                                                  \
    }

/* HOTCALL_IS_SIGNED tells a signed integer from any other value. HOTCALL_POINTER lets a pointer be
 * passed as one of any type, such as that of an array's first row. */
// clang-format off
#ifdef __cplusplus
template <typename T> static inline int hotcall_is_signed(const T &) { return 0; }
static inline int hotcall_is_signed(char) { return (char)-1 < 0; }
static inline int hotcall_is_signed(signed char) { return 1; }
static inline int hotcall_is_signed(wchar_t) { return 1; }
static inline int hotcall_is_signed(short) { return 1; }
static inline int hotcall_is_signed(int) { return 1; }
static inline int hotcall_is_signed(long) { return 1; }
static inline int hotcall_is_signed(long long) { return 1; }
struct hotcall_pointer {
    void *address;
    template <typename T> operator T *() const { return (T *)address; }
};
#define HOTCALL_IS_SIGNED(value) hotcall_is_signed(value)
#define HOTCALL_POINTER(pointer) hotcall_pointer{(void *)(pointer)}
#else
#define HOTCALL_IS_SIGNED(value)                                                                   \
    __extension__ _Generic((value), char: (char)-1 < 0, signed char: 1, short: 1, int: 1, long: 1, \
                           long long: 1, default: 0)
#define HOTCALL_POINTER(pointer) (void *)(pointer)
#endif
// clang-format on

/* Returns the variable `result` as a word, sign-extended if its type is a signed integer. */
#define HOTCALL_WIDEN(result) hotcall_widen(&(result), sizeof(result), HOTCALL_IS_SIGNED(result))

#endif
