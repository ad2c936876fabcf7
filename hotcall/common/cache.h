/* The cache's functions that both halves have. Each half includes this once, and defines bound(),
 * lock(), unlock() and may_fill(). */
#ifndef HOTCALL_COMMON_CACHE_H
#define HOTCALL_COMMON_CACHE_H

#include "hotcall_cache.h"
#include "table.h"

struct hotcall_cache {
    /* The shared table; then, in an enclave that owns it, the copy that it is checked against. */
    struct table tables[2];
    size_t n_tables;
    bool lru;
    uint64_t own_lock; /* the enclave's, since the host can open the shared one */
};

INLINE void lock(struct hotcall_cache *cache);
INLINE void unlock(struct hotcall_cache *cache);
INLINE bool may_fill(const struct hotcall_cache *cache);

INLINE bool try_lock(uint64_t *word)
{
    uint64_t even = load(word) & ~(uint64_t)1;
    return __atomic_compare_exchange_n(word, &even, even + 1, false, __ATOMIC_ACQUIRE,
                                       __ATOMIC_RELAXED);
}

INLINE void release(uint64_t *word)
{
    __atomic_store_n(word, load(word) + 1, __ATOMIC_RELEASE);
}

static void begin_invalidation(struct hotcall_cache *cache)
{
    lock(cache);
    uint64_t *invalidations = &cache->tables->head[INVALIDATIONS];
    store(invalidations, load(invalidations) + 1);
}

static void remove_key(struct hotcall_cache *cache, const void *key, size_t size)
{
    for (size_t i = 0; i < cache->n_tables; i++) {
        uint64_t index = table_search(&cache->tables[i], key, size);
        if (index) {
            table_evict(&cache->tables[i], index);
        }
    }
}

static void replace(struct hotcall_cache *cache, const void *key, size_t key_size,
                    const void *value, size_t value_size)
{
    const struct table *shared = cache->tables;
    table_apply_hits(shared);
    remove_key(cache, key, key_size);
    uint64_t oldest = bound(load(&shared->pool[NEWER]), shared->slots);
    if (oldest && key_size <= shared->key_bytes && value_size <= shared->value_bytes &&
        may_fill(cache)) {
        for (size_t i = 0; i < cache->n_tables; i++) {
            table_fill(&cache->tables[i], oldest, key, key_size, value, value_size);
        }
    }
}

void hotcall_cache_update(struct hotcall_cache *cache, const void *key, size_t key_size,
                          const void *value, size_t value_size)
{
    begin_invalidation(cache);
    replace(cache, key, key_size, value, value_size);
    unlock(cache);
}

void hotcall_cache_forget(struct hotcall_cache *cache, const void *key, size_t key_size)
{
    begin_invalidation(cache);
    remove_key(cache, key, key_size);
    unlock(cache);
}

void hotcall_cache_forget_value(struct hotcall_cache *cache, const void *value, size_t size)
{
    begin_invalidation(cache);
    for (size_t i = 0; i < cache->n_tables && size <= cache->tables->value_bytes; i++) {
        const struct table *table = &cache->tables[i];
        uint64_t index = load(&table->pool[OLDER]);
        for (size_t steps = table->slots; index && steps; steps--) {
            const uint64_t *words = entry(table, index);
            if (load(&words[KEY_SIZE]) == UNUSED) {
                break;
            }
            uint64_t older = load(&words[OLDER]);
            if (load(&words[VALUE_SIZE]) >= size &&
                begins_with(&words[table->value_at], value, size)) {
                table_evict(table, index);
            }
            index = older;
        }
    }
    unlock(cache);
}

void hotcall_cache_clear(struct hotcall_cache *cache)
{
    hotcall_cache_forget_value(cache, "", 0);
}

#endif
