/* Access to memory that the program and the enclave share, which the other side may change at any
 * time. */
#ifndef HOTCALL_WORDS_H
#define HOTCALL_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

/* load() and store() access the whole word exactly once. The compiler cannot split or repeat
 * them. */
INLINE uint64_t load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

INLINE void store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

/* Returns all ones if `index` is below `count`, or else 0. It has no branch, so the answer is also
 * right under speculative execution. */
INLINE uint64_t mask_if_below(uint64_t index, uint64_t count)
{
    uint64_t mask;
    __asm__("cmp %2, %1; sbb %0, %0" : "=r"(mask) : "r"(index), "r"(count) : "cc");
    return mask;
}

/* Returns `index` if it is below `count`, or else 0, likewise without a branch. */
INLINE uint64_t clamp(uint64_t index, uint64_t count)
{
    return index & mask_if_below(index, count);
}

#endif
