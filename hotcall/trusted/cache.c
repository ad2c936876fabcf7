/* The enclave's side of the memoization cache. It trusts nothing that it reads from the cache. */
#include "../common/cache.h"

#include <stdlib.h>

#include "../common/record.h"
#include "trusted.h"

INLINE uint64_t bound(uint64_t index, uint64_t count)
{
    return clamp(index, count);
}

INLINE void lock(struct hotcall_cache *cache)
{
    while (!try_lock(&cache->enclave_lock)) {
        __builtin_ia32_pause();
    }
    while (!try_lock(&cache->tables->head[LOCK])) {
        __builtin_ia32_pause();
    }
}

INLINE void unlock(struct hotcall_cache *cache)
{
    release(&cache->tables->head[LOCK]);
    release(&cache->enclave_lock);
}

INLINE bool may_fill(const struct hotcall_cache *cache)
{
    (void)cache;
    return true;
}

struct hotcall_cache *hotcall_cache_attach(void *memory)
{
    uint64_t *head = memory;
    if (!head || (uintptr_t)head % 8 || !sgx_is_outside_enclave(head, HEAD_WORDS * sizeof *head)) {
        return NULL;
    }
    sgx_lfence();
    struct table table;
    if (!table_measure(&table, load(&head[ENTRIES]), load(&head[KEY_BYTES]),
                       load(&head[VALUE_BYTES])) ||
        !sgx_is_outside_enclave(head, table.words * sizeof *head)) {
        return NULL;
    }
    sgx_lfence();
    table_place(&table, head);
    struct hotcall_cache *cache = malloc(sizeof *cache);
    if (cache) {
        *cache = (struct hotcall_cache){.tables = {table}, .n_tables = 1};
    }
    return cache;
}

struct hotcall_cache *hotcall_cache_own(void *memory, size_t max_bytes)
{
    struct hotcall_cache *cache = hotcall_cache_attach(memory);
    size_t words = cache ? cache->tables->words : 0;
    uint64_t *copy = words && words <= max_bytes / 8 ? calloc(words, 8) : NULL;
    if (!copy) {
        free(cache);
        return NULL;
    }
    cache->tables[cache->n_tables++] = cache->tables[0];
    table_place(&cache->tables[1], copy);
    table_reset(&cache->tables[1]);
    begin_invalidation(cache);
    store(&cache->tables->head[OWNED], 1);
    table_reset(cache->tables);
    unlock(cache);
    return cache;
}

void hotcall_cache_destroy(struct hotcall_cache *cache)
{
    if (cache) {
        free(cache->tables[1].head);
        free(cache);
    }
}

/* Returns whether an entry of the shared table equals the enclave's copy of it. An entry that the
 * program has dropped passes too, since that only costs the program a miss. */
static bool is_genuine(const struct hotcall_cache *cache, size_t index)
{
    const uint64_t *shared = entry(&cache->tables[0], index);
    const uint64_t *kept = entry(&cache->tables[1], index);
    uint64_t key_size = load(&shared[KEY_SIZE]);
    if (key_size == UNUSED) {
        return true;
    }
    size_t value_at = cache->tables->value_at;
    return key_size == kept[KEY_SIZE] && load(&shared[VALUE_SIZE]) == kept[VALUE_SIZE] &&
           begins_with(&shared[KEY], &kept[KEY], kept[KEY_SIZE]) &&
           begins_with(&shared[value_at], &kept[value_at], kept[VALUE_SIZE]);
}

bool hotcall_cache_is_intact(struct hotcall_cache *cache)
{
    bool intact = cache->n_tables == 2;
    lock(cache);
    for (size_t i = 1; intact && i < cache->tables->slots; i++) {
        intact = is_genuine(cache, i);
    }
    unlock(cache);
    return intact;
}
