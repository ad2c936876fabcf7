/* A call as a cache's key: its arguments, its input buffers, and which buffers are null. */
#ifndef HOTCALL_KEYS_H
#define HOTCALL_KEYS_H

#include "gate.h"

/* buffers.c, for calls that have some. */
bool hotcall_buffers_overlap(const struct ecall *ecall, const uint64_t *words, uint32_t mask,
                             uint64_t address, size_t size);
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
 * to count through has a factor of little more than 2^32: neighbours get nearby buckets. */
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

INLINE uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t size)
{
    uint64_t part = 0;
    for (; size >= sizeof part; size -= sizeof part, bytes += sizeof part) {
        memcpy(&part, bytes, sizeof part);
        hash = mix(hash, part);
    }
    for (; size; size--) {
        hash = mix(hash, *bytes++);
    }
    return hash;
}

/* A buffer's address has the factor 0. */
INLINE uint32_t hash_key(const struct ecall *ecall, const uint64_t *words)
{
    uint64_t hash = 0;
    EACH_WORD(word, ecall->input_mask)
    {
        hash = hash_bytes(hash, address_in(words[word]), buffer_size(ecall, words, word));
    }
    return (uint32_t)hash + hash_numbers(&ecall->answers, words, ecall->n_words - 1);
}

INLINE bool is_same_key(const struct ecall *ecall, const uint64_t *saved, const uint64_t *words)
{
    uint64_t difference = 0;
    for (unsigned word = 1; word < ecall->n_words; word++) {
        bool is_buffer = ecall->pointer_mask >> word & 1;
        difference |= is_buffer ? !saved[word] != !words[word] : saved[word] ^ words[word];
    }
    /* With the other arguments equal, so are the sizes. */
    EACH_WORD(word, difference ? 0 : ecall->input_mask)
    {
        const uint64_t *copy = address_in(saved[word]);
        if (copy && memcmp(copy, address_in(words[word]), copy[-1]) != 0) {
            return false;
        }
    }
    return !difference;
}

#endif
