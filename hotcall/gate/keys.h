/* A call as a cache's key: its arguments, its input buffers, and which buffers are null. */
#ifndef HOTCALL_KEYS_H
#define HOTCALL_KEYS_H

#include "gate.h"

/* buffers.c, for calls that have some. */
uint64_t hotcall_buffers_hash(const struct ecall *ecall, const uint64_t *words);
bool hotcall_buffers_are_same(const struct ecall *ecall, const uint64_t *a, const uint64_t *b);
bool hotcall_buffers_may_keep(const struct ecall *ecall, const uint64_t *words);
/* Points the words at copies, and gives the block that holds those, or NULL. */
void *hotcall_buffers_save(const struct ecall *ecall, uint64_t *words, const void *trimmed_at);
/* Fills the outputs of `words`. */
void hotcall_buffers_restore(const struct ecall *ecall, const uint64_t *saved,
                             const uint64_t *words);

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    __extension__ unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* The arguments that are no buffers. */
INLINE uint32_t key_mask(const struct ecall *ecall)
{
    return ((1U << ecall->n_words) - 2) & ~ecall->pointer_mask;
}

/* Loops count through ids and handles, and a miss in the processor's cache is most of what a lookup
 * costs. So a hash is the high half of a sum of products, in which the word that loops are likely
 * to count through has a factor of little more than 2^32: its neighbours get neighbouring buckets.
 */
static inline uint64_t factor_for(unsigned word, bool is_counted)
{
    return is_counted ? 0x104f1bbcd : mix(1, word) | 1;
}

INLINE uint64_t term(uint64_t word, uint64_t factor)
{
    return (word + (word >> 29)) * factor;
}

INLINE uint32_t hash_numbers(const struct answers *answers, const uint64_t *words, unsigned n)
{
    uint64_t sum = 0;
    for (unsigned word = 1; word <= n; word++) {
        sum += term(words[word], answers->factors[word]);
    }
    return (uint32_t)(sum >> 32);
}

/* A buffer's address has the factor 0. */
INLINE uint32_t hash_key(const struct ecall *ecall, const uint64_t *words)
{
    uint32_t hash = hash_numbers(&ecall->answers, words, ecall->n_words - 1);
    return ecall->pointer_mask ? hash + (uint32_t)hotcall_buffers_hash(ecall, words) : hash;
}

static inline bool is_same_key(const struct ecall *ecall, const uint64_t *a, const uint64_t *b)
{
    EACH_WORD(word, key_mask(ecall))
    {
        if (a[word] != b[word]) {
            return false;
        }
    }
    return !ecall->pointer_mask || hotcall_buffers_are_same(ecall, a, b);
}

#endif
