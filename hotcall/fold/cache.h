/* One ECall's answers. Unlike the runtime's cache, it takes entries of any size, and finds those
 * that an invalidator names without looking at the rest. */
#ifndef FOLD_CACHE_H
#define FOLD_CACHE_H

#include <stdbool.h>
#include <stdlib.h>

#include "plan.h"

struct bytes {
    unsigned char *data;
    size_t size, capacity;
};

/* Keeps the contents. False if memory has run out. */
static inline bool bytes_resize(struct bytes *bytes, size_t size)
{
    if (size > bytes->capacity || !bytes->data) {
        size_t capacity = size + size / 2 + 64;
        unsigned char *data = realloc(bytes->data, capacity);
        if (!data) {
            return false;
        }
        bytes->data = data;
        bytes->capacity = capacity;
    }
    bytes->size = size;
    return true;
}

struct entry {
    struct entry *older, *newer;
    uint64_t owner; /* the suggestion that stored it */
    size_t key_size, value_size;
    int64_t *columns; /* the result, then the key, which starts with the other columns */
    unsigned char *value;
    struct link {
        struct entry *next, **back;
    } links[]; /* in the bucket of its key, then in one of each index */
};

struct cache {
    const struct fold_plan *plan;
    const struct fold_cache *spec;
    struct entry **buckets; /* a table for the keys, then one for each index */
    size_t n_buckets, n_entries;
    struct entry *oldest, *newest;
    size_t n_writers;  /* its invalidators in flight */
    uint64_t outdated; /* when the last one finished or was queued, on the fold's clock */
    bool is_wrong;
};

bool cache_init(struct cache *cache, const struct fold_plan *plan, const struct fold_cache *spec);
void cache_free(struct cache *cache);
struct entry *cache_find(const struct cache *cache, const struct bytes *key);
void cache_touch(struct cache *cache, struct entry *entry);
void cache_store(struct cache *cache, const struct bytes *key, int64_t result,
                 const struct bytes *value, uint64_t owner);
/* Drops the entries that have these numbers in the columns of an index. */
void cache_drop(struct cache *cache, size_t index, const int64_t *numbers);
void cache_clear(struct cache *cache);

#endif
