/* When a cache may answer, what it may keep, and what it must drop. */
#include "engine.h"

enum { MAX_CONDITIONS = 16 }; /* packing.py leaves out any more */

static const struct fold_invalidator *invalidators(const struct fold *fold, const struct call *call)
{
    return FOLD_ITEMS(fold->setup.plan, call->rule->invalidators);
}

/* While an invalidator runs, another thread may already have seen its effect. */
static struct cache *usable_cache(struct fold *fold, const struct call *call)
{
    struct cache *cache = &fold->caches[call->rule->cache];
    return cache->n_writers || cache->is_wrong ? NULL : cache;
}

/* The call's cache, if no invalidator has overlapped the trip. */
static struct cache *quiet_cache(struct fold *fold, const struct trip *trip,
                                 const struct call *call)
{
    struct cache *cache = usable_cache(fold, call);
    return cache && cache->outdated < trip->departed ? cache : NULL;
}

bool answers_give(struct fold *fold, const struct trip *trip)
{
    struct cache *cache = usable_cache(fold, &trip->call);
    struct entry *entry = cache ? cache_find(cache, &trip->key) : NULL;
    if (!entry || !fold_is_on(fold, entry->owner)) {
        return false;
    }
    call_restore_outputs(&trip->call, entry->value);
    if (cache->spec->is_lru) {
        cache_touch(cache, entry);
    }
    fold->setup.tallies[entry->owner].applied++;
    if (cache->spec->is_memoized) { /* from now on, it would have had this without a prefetch */
        entry->owner = cache->spec->owner;
    }
    return true;
}

void answers_suspend(struct fold *fold, const struct call *call, int change)
{
    for (size_t i = 0; i < call->rule->invalidators.n; i++) {
        fold->caches[invalidators(fold, call)[i].cache].n_writers += (size_t)change;
    }
}

void answers_invalidate(struct fold *fold, const struct call *call, bool has_result)
{
    for (size_t i = 0; i < call->rule->invalidators.n; i++) {
        const struct fold_invalidator *invalidator = &invalidators(fold, call)[i];
        const uint64_t *columns = FOLD_ITEMS(fold->setup.plan, invalidator->columns);
        struct cache *cache = &fold->caches[invalidator->cache];
        int64_t numbers[MAX_CONDITIONS];
        bool is_whole = !invalidator->columns.n;
        for (size_t j = 0; j < invalidator->columns.n && !is_whole; j++) {
            is_whole = columns[j] == FOLD_RESULT && !has_result;
            numbers[j] = is_whole ? 0 : call_number(call, columns[j]);
        }
        if (is_whole) {
            cache_clear(cache);
        } else if (cache->n_entries) {
            cache_drop(cache, invalidator->index, numbers);
        }
    }
}

/* What the calls now in flight bring back may be from before this one. */
void answers_outdate(struct fold *fold, const struct call *call)
{
    for (size_t i = 0; i < call->rule->invalidators.n; i++) {
        fold->caches[invalidators(fold, call)[i].cache].outdated = fold->clock;
    }
}

void answers_clear(struct fold *fold)
{
    for (size_t i = 0; i < fold->setup.plan->caches.n; i++) {
        cache_clear(&fold->caches[i]);
        fold->caches[i].outdated = fold->clock;
    }
}

/* Compares a real answer with the one that the cache would have given. */
void answers_check(struct fold *fold, const struct trip *trip, const struct call *call,
                   const struct bytes *key, bool made_ocall)
{
    struct cache *cache = fold->setup.verify ? quiet_cache(fold, trip, call) : NULL;
    const struct entry *entry = cache ? cache_find(cache, key) : NULL;
    if (!entry || !call_save_outputs(call, &fold->value)) {
        return;
    }
    bool is_same = entry->value_size == fold->value.size &&
                   memcmp(entry->value, fold->value.data, entry->value_size) == 0;
    fold->setup.tallies[entry->owner].checked++;
    if (!is_same || made_ocall) {
        cache->is_wrong = true;
        fold_fail(fold, entry->owner, is_same ? FOLD_OCALL : FOLD_STALE, call->id, 0);
    }
}

void answers_store(struct fold *fold, const struct trip *trip, const struct call *call,
                   const struct bytes *key, uint64_t owner)
{
    struct cache *cache = quiet_cache(fold, trip, call);
    int64_t result = call_number(call, FOLD_RESULT);
    if (cache && (!cache->spec->has_only_result || cache->spec->only_result == result) &&
        call_save_outputs(call, &fold->value)) {
        cache_store(cache, key, result, &fold->value, owner);
    }
}

void answers_settle(struct fold *fold, const struct trip *trip, const struct call *call,
                    const struct bytes *key, sgx_status_t status, bool made_ocall)
{
    if (key && status == SGX_SUCCESS) {
        answers_check(fold, trip, call, key, made_ocall);
    }
    answers_invalidate(fold, call, status == SGX_SUCCESS);
    if (key && status == SGX_SUCCESS && !made_ocall) {
        answers_store(fold, trip, call, key, fold->caches[call->rule->cache].spec->owner);
    }
}
