/* Access to shared memory, which the other half may change at any time. */
#ifndef HOTCALL_WORDS_H
#define HOTCALL_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

/* Exactly one access, to the whole word. */
INLINE uint64_t load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

INLINE void store(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

/* `index` if it is below `count`, or else 0, without a branch that could be mispredicted. */
INLINE uint64_t clamp(uint64_t index, uint64_t count)
{
    uint64_t mask;
    __asm__("cmp %2, %1; sbb %0, %0" : "=r"(mask) : "r"(index), "r"(count) : "cc");
    return index & mask;
}

#endif
