/* The program's side of the memoization cache. */
#include "../common/cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../common/record.h"
#include "undumped.h"
#include "worker.h"

INLINE uint64_t bound(uint64_t index, uint64_t count)
{
    (void)count;
    return index;
}

static __attribute__((noinline)) void wait_for_lock(uint64_t *word)
{
    enum { SPINS = 100 };
    for (unsigned spins = 0, times = 0; load(word) % 2 || !try_lock(word); spins++) {
        if (spins < SPINS) {
            __builtin_ia32_pause();
        } else {
            hotcall_pause(&times);
        }
    }
}

INLINE void lock(struct hotcall_cache *cache)
{
    if (!try_lock(&cache->tables->head[LOCK])) {
        wait_for_lock(&cache->tables->head[LOCK]);
    }
}

INLINE void unlock(struct hotcall_cache *cache)
{
    release(&cache->tables->head[LOCK]);
}

INLINE bool may_fill(const struct hotcall_cache *cache)
{
    return !load(&cache->tables->head[OWNED]);
}

struct hotcall_cache *hotcall_cache_create(size_t entries, size_t key_bytes, size_t value_bytes,
                                           enum hotcall_policy policy)
{
    struct table table;
    if (!table_measure(&table, entries, key_bytes, value_bytes)) {
        return NULL;
    }
    struct hotcall_cache *cache = malloc(sizeof *cache);
    uint64_t *memory = cache ? map_undumped(table.words * sizeof *memory) : NULL;
    if (!memory) {
        free(cache);
        return NULL;
    }
    memory[ENTRIES] = entries;
    memory[KEY_BYTES] = key_bytes;
    memory[VALUE_BYTES] = value_bytes;
    table_place(&table, memory);
    table_reset(&table);
    *cache = (struct hotcall_cache){.tables = {table}, .n_tables = 1, .lru = policy == HOTCALL_LRU};
    return cache;
}

void hotcall_cache_destroy(struct hotcall_cache *cache)
{
    if (cache) {
        size_t size = cache->tables->words * sizeof *cache->tables->head;
        explicit_bzero(cache->tables->head, size);
        munmap(cache->tables->head, size);
        free(cache);
    }
}

void *hotcall_cache_memory(struct hotcall_cache *cache)
{
    return cache->tables->head;
}

static __attribute__((noinline)) void apply_hits(struct hotcall_cache *cache)
{
    /* With a local copy, the compiler need not reload the dimensions after each store to the
     * table. */
    const struct table table = cache->tables[0];
    lock(cache);
    table_apply_hits(&table);
    unlock(cache);
}

/* Notes an LRU hit for table_apply_hits(), unless the entry is the newest already. This takes no
 * lock: threads that race here may lose a note, which only makes the order of eviction less
 * exact. */
INLINE void note_hit(struct hotcall_cache *cache, uint64_t index)
{
    uint64_t *head = cache->tables->head, n = load(&head[N_HITS]);
    if (!cache->lru ||
        (n ? load(&head[HITS + n - 1]) : load(&cache->tables->pool[OLDER])) == index) {
        return;
    }
    store(&head[HITS + n % MAX_HITS], index);
    store(&head[N_HITS], n % MAX_HITS + 1);
    if (n + 1 == MAX_HITS) {
        apply_hits(cache);
    }
}

static bool find_locked(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket)
{
    const struct table *table = cache->tables;
    lock(cache);
    uint64_t index = table_search(table, key, key_size);
    const uint64_t *found = entry(table, index);
    bool hit = index && found[VALUE_SIZE] == value_size;
    if (hit && value_size) {
        memcpy(value, &found[table->value_at], value_size);
    }
    *ticket = table->head[INVALIDATIONS];
    unlock(cache);
    if (hit) {
        note_hit(cache, index);
    }
    return hit;
}

/* Looks up a key whose value is one word. A hit needs no lock, provided that the lock's counter
 * shows that nobody held it during the lookup. Every other case is repeated under the lock. */
INLINE bool find_word(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                      uint64_t *ticket)
{
    const struct table *table = cache->tables;
    uint64_t version = __atomic_load_n(&table->head[LOCK], __ATOMIC_ACQUIRE);
    uint64_t index = table_search(table, key, key_size);
    const uint64_t *found = entry(table, index);
    if (index && load(&found[VALUE_SIZE]) == 8) {
        uint64_t word = load(&found[table->value_at]);
        __atomic_signal_fence(__ATOMIC_ACQUIRE); /* x86 keeps loads in order */
        if (version % 2 == 0 && load(&table->head[LOCK]) == version) {
            memcpy(value, &word, 8);
            note_hit(cache, index);
            return true;
        }
    }
    return find_locked(cache, key, key_size, value, 8, ticket);
}

bool hotcall_cache_find(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket)
{
    return value_size == 8 ? find_word(cache, key, key_size, value, ticket)
                           : find_locked(cache, key, key_size, value, value_size, ticket);
}

void hotcall_cache_store(struct hotcall_cache *cache, uint64_t ticket, const void *key,
                         size_t key_size, const void *value, size_t value_size)
{
    lock(cache);
    if (ticket == cache->tables->head[INVALIDATIONS] && may_fill(cache)) {
        replace(cache, key, key_size, value, value_size);
    }
    unlock(cache);
}

INLINE sgx_status_t make_call(struct hotcall *runtime, const struct hotcall_invocation_ *call,
                              uint64_t *result)
{
    return hotcall_call(runtime, (uint32_t)call->words[0], call->words + 1, call->n_words - 1,
                        result);
}

static __attribute__((noinline)) sgx_status_t
memoize_buffers(struct hotcall *runtime, struct hotcall_cache *cache,
                const struct hotcall_invocation_ *call, uint64_t *result)
{
    struct record record;
    uint64_t ticket;
    if (record_open(&record, cache, call) != FITS) {
        return make_call(runtime, call, result);
    }
    sgx_status_t status = SGX_SUCCESS;
    if (hotcall_cache_find(cache, record.key, record.key_size, record.value, record.value_size,
                           &ticket)) {
        memcpy(result, record.value, 8);
        copy_buffers(call, HOTCALL_OUT_, record.value + 8, true);
    } else {
        status = make_call(runtime, call, result);
        if (status == SGX_SUCCESS) {
            record_answer(&record, call, *result);
            hotcall_cache_store(cache, ticket, record.key, record.key_size, record.value,
                                record.value_size);
        }
    }
    record_close(&record);
    return status;
}

sgx_status_t hotcall_memoize_(struct hotcall *runtime, struct hotcall_cache *cache,
                              const struct hotcall_invocation_ *call, uint64_t *result)
{
    uint64_t ticket;
    if (call->n_buffers) {
        return memoize_buffers(runtime, cache, call, result);
    }
    if (call->n_words == 2 /* a constant size unrolls the loops for the commonest key */
            ? find_word(cache, call->words, 16, result, &ticket)
            : hotcall_cache_find(cache, call->words, 8 * call->n_words, result, 8, &ticket)) {
        return SGX_SUCCESS;
    }
    sgx_status_t status = make_call(runtime, call, result);
    if (status == SGX_SUCCESS) {
        hotcall_cache_store(cache, ticket, call->words, 8 * call->n_words, result, 8);
    }
    return status;
}
