/* The caches of answers, one for each memoized ECall or getter. A lookup goes by all of a call's
 * arguments, and an invalidator drops entries by only some of them. This folder also keeps the
 * origins of handles, which let some invalidators drop fewer entries. */
#ifndef ENGINE_CACHE_H
#define ENGINE_CACHE_H

#include "../call.h"
#include "accounts.h"

enum { MAX_ENTRIES = 1 << 24, MAX_INDEXES = 8, BY_WHOLE_KEY = MAX_INDEXES };

/* A hash table with chaining. A loop's thousands of answers must stay in the processor's cache, so
 * the entries lie side by side in small slots, and refer to each other by slot number. Slot 0 holds
 * no entry: it ends the chains, and heads a circular list of the entries by age. */
struct cache {
    facts fact; /* the bit that stands for this cache's contents */
    char *slots;
    uint32_t *buckets; /* one table of buckets for whole keys, then one for each index */
    uint32_t slot_size, bucket_mask;
    uint32_t n, capacity;
    uint32_t n_used;    /* the highest slot that has been handed out */
    uint32_t expected;  /* the slot that the next lookup tries before it hashes, or 0 */
    uint32_t free;      /* the first slot of the free list, or 0 */
    uint32_t key_words; /* the set of arguments that are not buffers */
    unsigned owner;
    bool is_lru, is_memoized, has_only_result;
    uint8_t n_indexes;
    uint8_t counter_word;          /* the argument that a loop most likely counts through */
    uint32_t indexes[MAX_INDEXES]; /* for each index, the set of words that it hashes */
    uint64_t only_result;
};

/* Says on whose behalf an answer is stored. */
struct sponsor {
    uint32_t owner;
    uint32_t account; /* is credited at the first hit, if the answer was asked ahead */
};

/* ---- cache.c ---- */

/* Makes sure that the cache can find its entries by the words that the invalidator compares. Every
 * index must be added before cache_open(), since each makes the slots larger. */
void cache_add_index(const struct ecall *cached, struct invalidator *invalidator);
/* Allocates the cache's slots and buckets. Returns false if memory has run out. */
bool cache_open(struct engine *engine, const struct ecall *ecall);
/* Looks the call up, and returns whether its answer is cached. A hit completes the call, except
 * under --verify, where it only leaves a digest of the answer in the call. */
bool cache_answer(struct engine *engine, struct call *call);
bool cache_holds(const struct ecall *ecall, const uint64_t *words);
/* Stores an answer, and returns whether it did. The arguments and inputs are read through `key`,
 * and the result and outputs through `words`. If `zeroes_from` points into an output, the rest of
 * that output is taken to be zeroes and is not read. */
bool cache_store(struct engine *engine, const struct ecall *ecall, const uint64_t *key,
                 const uint64_t *words, struct sponsor sponsor, const void *zeroes_from);
/* Drops the entries that meet the invalidator's conditions, given the writer's `words`. */
void cache_drop(struct engine *engine, const struct invalidator *invalidator,
                const uint64_t *words);
void cache_clear(struct engine *engine, const struct ecall *ecall);

/* ---- buffers.c ---- */

/* Returns a hash of the contents of a call's input buffers. */
uint64_t buffers_hash(const struct ecall *ecall, const uint64_t *words);
/* Copies a call's inputs and outputs into one new block, or returns NULL if memory has run out. The
 * last three parameters are as for cache_store(). */
uint64_t *buffers_save(struct allocator *allocator, const struct ecall *ecall, const uint64_t *key,
                       const uint64_t *words, const void *zeroes_from);
/* Returns whether a call's input buffers have the same contents as the saved ones. */
bool buffers_match(const struct ecall *ecall, const uint64_t *saved, const uint64_t *words);
/* Copies the saved outputs into a call's output buffers. */
void buffers_restore(const struct ecall *ecall, const uint64_t *saved, const uint64_t *words);
/* These two hash a real answer and a saved one. Equal results and outputs give equal digests. */
uint64_t answer_digest(const struct ecall *ecall, const uint64_t *words);
uint64_t saved_answer_digest(const struct ecall *ecall, uint64_t result, const uint64_t *saved);

/* ---- invalidate.c ---- */

/* Selects which of a call's invalidators apply: those that compare only its arguments, those that
 * need its result, or both. BY_ANY_RESULT is for a call whose result is not known: both kinds
 * apply, and those that need the result drop every entry. */
enum invalidating { BY_ARGUMENTS = 1, BY_RESULT = 2, BY_BOTH = 3, BY_ANY_RESULT = 7 };
void invalidate_each(struct engine *engine, const struct ecall *writer, const uint64_t *words,
                     enum invalidating which) __attribute__((nonnull));
/* Returns the size in bytes of a creator's table of origins. */
size_t origins_size(const struct ecall *creator);
/* Records the origin of the handle that a call has returned. If the origin is unknown, or another
 * call may have changed it meanwhile, any older origin in the handle's slot is erased. */
void origins_note(struct engine *engine, const struct ecall *ecall, const uint64_t *words,
                  facts changed_by_others);

/* Drops the cached answers that a call of `writer` makes stale. The test is inline because most
 * calls have nothing to drop. */
INLINE void invalidate(struct engine *engine, const struct ecall *writer, const uint64_t *words,
                       enum invalidating which)
{
    if (which == BY_RESULT ? writer->changes_by_result != 0 : writer->invalidators != NULL) {
        invalidate_each(engine, writer, words, which);
    }
}

INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
    __extension__ unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Hashes a word so that consecutive values land in nearby buckets; callers use the upper 32 bits.
 * Loops count through ids and handles, and a miss in the processor's cache is most of what a lookup
 * costs. That is why the factor is only a little more than 2^32. */
INLINE uint64_t locality_hash(uint64_t word)
{
    return (word + (word >> 29)) * 0x104f1bbcd;
}

#endif
