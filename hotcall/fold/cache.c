#include "cache.h"

#include <string.h>

static uint64_t mix(uint64_t hash, uint64_t word)
{
    return (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15;
}

static struct entry **bucket(const struct cache *cache, size_t table, uint64_t hash)
{
    return &cache->buckets[table * cache->n_buckets + (mix(hash, 0) >> 32) % cache->n_buckets];
}

/* A key is whole words. The hash only picks a bucket: keys are always compared. */
static struct entry **bucket_of_key(const struct cache *cache, const struct bytes *key)
{
    uint64_t hash = 0, word;
    for (size_t at = 0; at < key->size; at += sizeof word) {
        memcpy(&word, key->data + at, sizeof word);
        hash = mix(hash, word);
    }
    return bucket(cache, 0, hash);
}

static const uint64_t *columns_of(const struct cache *cache, size_t index, size_t *n)
{
    const struct fold_span *indexes = FOLD_ITEMS(cache->plan, cache->spec->indexes);
    *n = indexes[index].n;
    return FOLD_ITEMS(cache->plan, indexes[index]);
}

static void chain(struct entry **head, struct entry *entry, size_t table)
{
    entry->links[table] = (struct link){*head, head};
    if (*head) {
        (*head)->links[table].back = &entry->links[table].next;
    }
    *head = entry;
}

static void leave_order(struct cache *cache, const struct entry *entry)
{
    *(entry == cache->oldest ? &cache->oldest : &entry->older->newer) = entry->newer;
    *(entry == cache->newest ? &cache->newest : &entry->newer->older) = entry->older;
}

static void become_newest(struct cache *cache, struct entry *entry)
{
    entry->older = cache->newest;
    entry->newer = NULL;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
}

static void evict(struct cache *cache, struct entry *entry)
{
    for (size_t table = 0; table <= cache->spec->indexes.n; table++) {
        const struct link *link = &entry->links[table];
        *link->back = link->next;
        if (link->next) {
            link->next->links[table].back = link->back;
        }
    }
    leave_order(cache, entry);
    cache->n_entries--;
    free(entry);
}

bool cache_init(struct cache *cache, const struct fold_plan *plan, const struct fold_cache *spec)
{
    *cache = (struct cache){.plan = plan, .spec = spec, .n_buckets = spec->entries};
    cache->buckets = calloc(cache->n_buckets * (1 + spec->indexes.n), sizeof(struct entry *));
    return cache->buckets;
}

void cache_free(struct cache *cache)
{
    cache_clear(cache);
    free(cache->buckets);
}

struct entry *cache_find(const struct cache *cache, const struct bytes *key)
{
    struct entry *entry = *bucket_of_key(cache, key);
    while (entry && (entry->key_size != key->size ||
                     memcmp(entry->columns + 1, key->data, key->size) != 0)) {
        entry = entry->links[0].next;
    }
    return entry;
}

void cache_touch(struct cache *cache, struct entry *entry)
{
    leave_order(cache, entry);
    become_newest(cache, entry);
}

void cache_store(struct cache *cache, const struct bytes *key, int64_t result,
                 const struct bytes *value, uint64_t owner)
{
    struct entry *entry = cache_find(cache, key);
    if (entry || cache->n_entries == cache->spec->entries) {
        evict(cache, entry ? entry : cache->oldest);
    }
    size_t n_indexes = cache->spec->indexes.n;
    size_t head = sizeof *entry + (1 + n_indexes) * sizeof(struct link);
    entry = malloc(head + sizeof result + key->size + value->size);
    if (!entry) {
        return;
    }
    *entry = (struct entry){.owner = owner, .key_size = key->size, .value_size = value->size};
    entry->columns = (int64_t *)&entry->links[1 + n_indexes];
    entry->columns[FOLD_RESULT] = result;
    entry->value = mempcpy(entry->columns + 1, key->data, key->size);
    memcpy(entry->value, value->data, value->size);

    chain(bucket_of_key(cache, key), entry, 0);
    for (size_t index = 0, n; index < n_indexes; index++) {
        const uint64_t *columns = columns_of(cache, index, &n);
        uint64_t hash = 0;
        for (size_t i = 0; i < n; i++) {
            hash = mix(hash, (uint64_t)entry->columns[columns[i]]);
        }
        chain(bucket(cache, 1 + index, hash), entry, 1 + index);
    }
    become_newest(cache, entry);
    cache->n_entries++;
}

void cache_drop(struct cache *cache, size_t index, const int64_t *numbers)
{
    size_t n;
    const uint64_t *columns = columns_of(cache, index, &n);
    uint64_t hash = 0;
    for (size_t i = 0; i < n; i++) {
        hash = mix(hash, (uint64_t)numbers[i]);
    }
    for (struct entry *entry = *bucket(cache, 1 + index, hash), *next; entry; entry = next) {
        size_t equal = 0;
        while (equal < n && entry->columns[columns[equal]] == numbers[equal]) {
            equal++;
        }
        next = entry->links[1 + index].next;
        if (equal == n) {
            evict(cache, entry);
        }
    }
}

void cache_clear(struct cache *cache)
{
    while (cache->oldest) {
        evict(cache, cache->oldest);
    }
}
