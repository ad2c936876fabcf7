/* A call as a cache's key: its arguments, its input buffers, and which buffers are null. */
#ifndef HOTCALL_KEYS_H
#define HOTCALL_KEYS_H

#include "gate.h"

/* buffers.c, for calls that have some. */
uint64_t hotcall_buffers_hash(const struct ecall *ecall, const uint64_t *words);
bool hotcall_buffers_are_same(const struct ecall *ecall, const uint64_t *a, const uint64_t *b);
bool hotcall_buffers_may_keep(const struct ecall *ecall, const uint64_t *words);
/* Points the words at copies, and gives the block that holds those, or NULL. */
void *hotcall_buffers_save(const struct ecall *ecall, uint64_t *words);
/* Fills the outputs of `words`. */
void hotcall_buffers_restore(const struct ecall *ecall, const uint64_t *saved,
                             const uint64_t *words);

static inline uint64_t mix(uint64_t hash, uint64_t word)
{
    __extension__ unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* The arguments that are no buffers. */
static inline uint32_t key_mask(const struct ecall *ecall)
{
    return ((1U << ecall->n_words) - 2) & ~ecall->pointer_mask;
}

/* Loops count through ids and handles, so neighbouring values of the word `counted` get
 * neighbouring buckets: a miss in the processor's cache is most of what a lookup costs. */
enum { NEIGHBOURS = 32 };

static inline uint32_t hash_words(uint64_t hash, const uint64_t *words, uint32_t mask,
                                  unsigned counted)
{
    uint64_t offset = 0;
    EACH_WORD(word, mask)
    {
        uint64_t low = word == counted ? words[word] % NEIGHBOURS : 0;
        hash = mix(hash, words[word] - low);
        offset |= low;
    }
    return (uint32_t)(hash + offset);
}

static inline uint32_t hash_key(const struct ecall *ecall, const uint64_t *words)
{
    uint64_t seed = ecall->pointer_mask ? hotcall_buffers_hash(ecall, words) : 0;
    return hash_words(seed, words, key_mask(ecall), ecall->answers.counted);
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
