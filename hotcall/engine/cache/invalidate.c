/* Drops the cached answers that a call makes stale.
 *
 * A call that names only a handle may drop entries by the handle's origin, which is the arguments
 * with which it was created. For example, destroying a flow need only drop the answers about the
 * table that the flow was added to.
 *
 * Each creator keeps its origins in a direct-mapped table, where a newer handle may evict an older
 * one. That is safe: for a handle whose origin is not there, the invalidator empties the cache. */
#include "cache.h"

enum { ORIGIN_SLOTS = 1 << 14 };

struct origin {
    uint64_t epoch;   /* the origin is valid only while this equals the engine's origins_epoch */
    uint64_t words[]; /* the creating call's words, of which word 0 is the handle */
};

static size_t origin_size(const struct ecall *creator)
{
    return sizeof(struct origin) + creator->n_words * sizeof(uint64_t);
}

size_t origins_size(const struct ecall *creator)
{
    return ORIGIN_SLOTS * origin_size(creator);
}

static struct origin *origin_slot(const struct ecall *creator, uint64_t handle)
{
    uint64_t number = (locality_hash(handle) >> 32) % ORIGIN_SLOTS;
    return (struct origin *)(creator->origins + number * origin_size(creator));
}

/* Returns the words of the call that created `handle`, or NULL if they are not known. */
static const uint64_t *find_origin(const struct engine *engine, const struct ecall *creator,
                                   uint64_t handle)
{
    const struct origin *origin = creator->origins && handle ? origin_slot(creator, handle) : NULL;
    bool is_match = origin && origin->epoch == engine->origins_epoch && origin->words[0] == handle;
    return is_match ? origin->words : NULL;
}

static void end_origin(struct engine *engine, const struct invalidator *ending,
                       const uint64_t *words)
{
    if (!ending->handle) {
        engine->origins_epoch++;
    } else if (find_origin(engine, ending->creator, words[ending->handle])) {
        explicit_bzero(origin_slot(ending->creator, words[ending->handle]),
                       origin_size(ending->creator));
    }
}

void origins_note(struct engine *engine, const struct ecall *ecall, const uint64_t *words,
                  facts changed_by_others)
{
    const struct ecall *creator = ecall->creator;
    if (!words[0]) {
        return;
    }
    const uint64_t *known = ecall == creator ? words : NULL;
    if (ecall->parent) {
        known = find_origin(engine, creator, words[ecall->parent]);
    }
    struct origin *origin = origin_slot(creator, words[0]);
    if (!known || changed_by_others & FACT_ORIGINS) {
        explicit_bzero(origin, origin_size(creator));
        return;
    }
    for (unsigned word = 1; word < creator->n_words; word++) {
        origin->words[word] = known[word];
    }
    origin->epoch = engine->origins_epoch;
    origin->words[0] = words[0];
}

/* Returns the words with which the invalidator compares the cache's entries: the writer's own, or
 * the origin of its handle. Returns NULL if every entry must be dropped. */
static const uint64_t *compared_words(const struct engine *engine,
                                      const struct invalidator *invalidator, const uint64_t *words,
                                      enum invalidating which)
{
    if (!invalidator->compared || (invalidator->needs_result && which == BY_ANY_RESULT)) {
        return NULL;
    }
    if (invalidator->bounded && (words[invalidator->bounded] < invalidator->least ||
                                 words[invalidator->bounded] > invalidator->greatest)) {
        return NULL;
    }
    if (!invalidator->creator) {
        return words;
    }
    /* While a call that creates or destroys handles is under way, the enclave may already have
     * reused this handle with a new origin, so the table cannot be trusted. */
    return engine->suspended & FACT_ORIGINS
               ? NULL
               : find_origin(engine, invalidator->creator, words[invalidator->handle]);
}

void invalidate_each(struct engine *engine, const struct ecall *writer, const uint64_t *words,
                     enum invalidating which)
{
    for (const struct invalidator *each = writer->invalidators; each; each = each->next) {
        if (each->cache && each->cache->n &&
            which & (each->needs_result ? BY_RESULT : BY_ARGUMENTS)) {
            const uint64_t *compared = compared_words(engine, each, words, which);
            if (compared) {
                cache_drop(engine, each, compared);
            } else {
                cache_clear(engine, each->cached);
            }
        }
    }
    /* Origins are discarded last, because the invalidators above may have needed the origin of the
     * very handle that this call destroys. */
    if (writer->changes & FACT_ORIGINS && which & BY_ARGUMENTS) {
        for (const struct invalidator *each = writer->invalidators; each; each = each->next) {
            if (!each->cached) {
                end_origin(engine, each, words);
            }
        }
    }
}
