/* The cache functions that the program and the enclave have in common. untrusted/cache.c and
 * trusted/cache.c each include this file once, and define bound(), lock(), unlock() and may_fill()
 * in their own way. */
#ifndef HOTCALL_COMMON_CACHE_H
#define HOTCALL_COMMON_CACHE_H

#include "hotcall_cache.h"
#include "table.h"

struct hotcall_cache {
    /* tables[0] is the shared table. An enclave that owns the cache keeps in tables[1] the private
     * copy that it checks the shared table against. */
    struct table tables[2];
    size_t n_tables;
    bool lru;
    /* A second lock for the enclave's threads, since the host can release the lock in shared
     * memory. */
    uint64_t enclave_lock;
};

INLINE void lock(struct hotcall_cache *cache);
INLINE void unlock(struct hotcall_cache *cache);
/* Returns whether this side may store entries. The program may not once the enclave owns the
 * cache. */
INLINE bool may_fill(const struct hotcall_cache *cache);

/* The lock word is a counter that is odd while the lock is held. Locking and releasing each add
 * 1. */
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

/* Takes the lock, and counts an invalidation, which voids every ticket that has been handed out. */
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

/* Removes the key's entry, and stores the new value over the oldest entry if it fits and this side
 * may fill the cache. The caller holds the lock. */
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
