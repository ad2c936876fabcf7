/* The memoization cache: a chained hash table over a fixed pool of entries. */
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "hotcall.h"

struct entry {
    struct entry *older, *newer; /* a ring, with the unused entries at its old end */
    struct entry *next;          /* in its bucket */
    struct entry **bucket;       /* NULL if unused */
    size_t key_size, value_size;
    unsigned char bytes[]; /* the key, then the value */
};

struct hotcall_cache {
    atomic_flag lock;
    enum hotcall_policy policy;
    size_t key_bytes, value_bytes;
    uint64_t invalidations;
    size_t mask;
    struct entry **buckets;
    char *pool;
    struct entry *ring; /* holds nothing: its `newer` is the oldest, its `older` the newest */
};

static void lock(struct hotcall_cache *cache)
{
    while (atomic_flag_test_and_set_explicit(&cache->lock, memory_order_acquire)) {
        sched_yield();
    }
}

static void unlock(struct hotcall_cache *cache)
{
    atomic_flag_clear_explicit(&cache->lock, memory_order_release);
}

static void link_after(struct entry *older, struct entry *entry)
{
    entry->older = older;
    entry->newer = older->newer;
    entry->newer->older = entry;
    older->newer = entry;
}

static void unlink_entry(struct entry *entry)
{
    entry->older->newer = entry->newer;
    entry->newer->older = entry->older;
}

static void make_newest(struct hotcall_cache *cache, struct entry *entry)
{
    unlink_entry(entry);
    link_after(cache->ring->older, entry);
}

static void evict(struct hotcall_cache *cache, struct entry *entry)
{
    struct entry **link = entry->bucket;
    while (*link != entry) {
        link = &(*link)->next;
    }
    *link = entry->next;
    entry->bucket = NULL;
    unlink_entry(entry);
    link_after(cache->ring, entry);
}

/* The hash only picks a bucket: keys are always compared whole. */
static struct entry **bucket_of(const struct hotcall_cache *cache, const void *key, size_t size)
{
    const unsigned char *bytes = key;
    uint64_t hash = size, word;
    for (; size >= 8; size -= 8, bytes += 8) {
        memcpy(&word, bytes, 8);
        hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
    }
    while (size--) {
        hash = (hash ^ *bytes++) * 0x9e3779b97f4a7c15;
    }
    return &cache->buckets[(hash >> 32) & cache->mask];
}

static struct entry *search(struct entry **bucket, const void *key, size_t size)
{
    struct entry *entry = *bucket;
    while (entry && (entry->key_size != size || (size && memcmp(entry->bytes, key, size) != 0))) {
        entry = entry->next;
    }
    return entry;
}

struct hotcall_cache *hotcall_cache_create(size_t entries, size_t key_bytes, size_t value_bytes,
                                           enum hotcall_policy policy)
{
    if (!entries || entries > INT32_MAX || key_bytes > INT32_MAX || value_bytes > INT32_MAX) {
        return NULL;
    }
    struct hotcall_cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        return NULL;
    }
    size_t stride = (sizeof(struct entry) + key_bytes + value_bytes + 7) & ~(size_t)7;
    size_t n_buckets = (size_t)2 << (63 - __builtin_clzl(entries));
    cache->policy = policy;
    cache->key_bytes = key_bytes;
    cache->value_bytes = value_bytes;
    cache->mask = n_buckets - 1;
    cache->buckets = calloc(n_buckets, sizeof(struct entry *));
    cache->pool = calloc(entries + 1, stride);
    if (!cache->buckets || !cache->pool) {
        hotcall_cache_destroy(cache);
        return NULL;
    }
    cache->ring = (struct entry *)cache->pool;
    cache->ring->older = cache->ring->newer = cache->ring;
    for (size_t i = 1; i <= entries; i++) {
        link_after(cache->ring, (struct entry *)(cache->pool + i * stride));
    }
    return cache;
}

void hotcall_cache_destroy(struct hotcall_cache *cache)
{
    if (cache) {
        free(cache->buckets);
        free(cache->pool);
        free(cache);
    }
}

bool hotcall_cache_find(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket)
{
    struct entry **bucket = bucket_of(cache, key, key_size);
    lock(cache);
    struct entry *entry = search(bucket, key, key_size);
    bool hit = entry && entry->value_size == value_size;
    if (hit) {
        memcpy(value, entry->bytes + key_size, value_size);
        if (cache->policy == HOTCALL_LRU) {
            make_newest(cache, entry);
        }
    }
    *ticket = cache->invalidations;
    unlock(cache);
    return hit;
}

void hotcall_cache_store(struct hotcall_cache *cache, uint64_t ticket, const void *key,
                         size_t key_size, const void *value, size_t value_size)
{
    if (key_size > cache->key_bytes || value_size > cache->value_bytes) {
        return;
    }
    struct entry **bucket = bucket_of(cache, key, key_size);
    lock(cache);
    if (ticket == cache->invalidations) {
        struct entry *entry = search(bucket, key, key_size);
        entry = entry ? entry : cache->ring->newer;
        if (entry->bucket) {
            evict(cache, entry);
        }
        entry->key_size = key_size;
        entry->value_size = value_size;
        if (key_size) {
            memcpy(entry->bytes, key, key_size);
        }
        memcpy(entry->bytes + key_size, value, value_size);
        entry->bucket = bucket;
        entry->next = *bucket;
        *bucket = entry;
        make_newest(cache, entry);
    }
    unlock(cache);
}

void hotcall_cache_forget(struct hotcall_cache *cache, const void *key, size_t key_size)
{
    struct entry **bucket = bucket_of(cache, key, key_size);
    lock(cache);
    cache->invalidations++;
    struct entry *entry = search(bucket, key, key_size);
    if (entry) {
        evict(cache, entry);
    }
    unlock(cache);
}

void hotcall_cache_clear(struct hotcall_cache *cache)
{
    lock(cache);
    cache->invalidations++;
    while (cache->ring->older->bucket) {
        evict(cache, cache->ring->older);
    }
    unlock(cache);
}
