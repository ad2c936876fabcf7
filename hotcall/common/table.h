/* A cache's memory: a chained hash table over a fixed pool of entries, in words and indices. The
 * enclave works on it too, so its shape is held apart from it, each index is bounded before use,
 * and each walk is finite. The file that includes this one defines bound(). */
#ifndef HOTCALL_TABLE_H
#define HOTCALL_TABLE_H

#include "words.h"

/* The words at its start; the buckets follow, and then the entries. LOCK counts up, and is odd
 * while held, so a reader can do without it. LRU hits are only noted in HITS, for the next holder
 * to act on. */
enum { LOCK, INVALIDATIONS, OWNED, ENTRIES, KEY_BYTES, VALUE_BYTES };
enum { N_HITS = 15, HITS, MAX_HITS = 32, HEAD_WORDS = HITS + MAX_HITS };

/* The words of an entry. The entries form a ring with the unused ones at its old end. Entry 0 holds
 * nothing: its NEWER is the oldest, its OLDER the newest, and it ends each bucket's chain. */
enum { OLDER, NEWER, NEXT, BUCKET, KEY_SIZE, VALUE_SIZE, KEY };
#define UNUSED UINT64_MAX /* as a KEY_SIZE */

struct table {
    uint64_t *head, *buckets, *pool;
    size_t slots, mask, stride, value_at, words;
    size_t key_bytes, value_bytes;
};

INLINE uint64_t bound(uint64_t index, uint64_t count);

INLINE size_t words_for(size_t bytes)
{
    return (bytes + 7) / 8;
}

/* The limits keep every product below 2^64. */
static inline bool table_measure(struct table *table, size_t entries, size_t key_bytes,
                                 size_t value_bytes)
{
    if (!entries || entries > INT32_MAX || key_bytes > INT32_MAX || value_bytes > INT32_MAX) {
        return false;
    }
    table->slots = entries + 1;
    table->mask = ((size_t)2 << (63 - __builtin_clzl(entries))) - 1;
    table->key_bytes = key_bytes;
    table->value_bytes = value_bytes;
    table->value_at = KEY + words_for(key_bytes);
    table->stride = table->value_at + words_for(value_bytes);
    table->words = HEAD_WORDS + table->mask + 1 + table->slots * table->stride;
    return true;
}

static inline void table_place(struct table *table, uint64_t *memory)
{
    table->head = memory;
    table->buckets = memory + HEAD_WORDS;
    table->pool = table->buckets + table->mask + 1;
}

INLINE uint64_t *entry(const struct table *table, uint64_t index)
{
    return table->pool + bound(index, table->slots) * table->stride;
}

/* Leaves every entry unused, whatever the memory held. */
static inline void table_reset(const struct table *table)
{
    for (size_t i = 0; i <= table->mask; i++) {
        store(&table->buckets[i], 0);
    }
    for (size_t i = 0; i < table->slots; i++) {
        store(&entry(table, i)[OLDER], (i ? i : table->slots) - 1);
        store(&entry(table, i)[NEWER], i + 1 < table->slots ? i + 1 : 0);
        store(&entry(table, i)[KEY_SIZE], UNUSED);
    }
}

/* Word `i` of some bytes, padded with zeroes. */
INLINE uint64_t word_of(const void *bytes, size_t size, size_t i)
{
    const unsigned char *start = (const unsigned char *)bytes + 8 * i;
    uint64_t word = 0;
    if (size - 8 * i >= 8) {
        __builtin_memcpy(&word, start, 8);
        return word;
    }
    for (size_t k = size % 8; k--;) {
        word = word << 8 | start[k];
    }
    return word;
}

INLINE bool begins_with(const uint64_t *words, const void *bytes, size_t size)
{
    size_t i = 0;
    for (; i < size / 8; i++) {
        if (load(&words[i]) != word_of(bytes, size, i)) {
            return false;
        }
    }
    return size % 8 == 0 || !((load(&words[i]) ^ word_of(bytes, size, i)) << (64 - size % 8 * 8));
}

/* The hash only picks a bucket: keys are always compared whole. */
INLINE size_t bucket_of(const struct table *table, const void *key, size_t size)
{
    uint64_t hash = size;
    for (size_t i = 0; i < words_for(size); i++) {
        hash = (hash ^ hash >> 32 ^ word_of(key, size, i)) * 0x9e3779b97f4a7c15;
    }
    return hash >> 32 & table->mask;
}

/* The entry's index, or 0. */
INLINE uint64_t table_search(const struct table *table, const void *key, size_t size)
{
    if (size > table->key_bytes) {
        return 0;
    }
    uint64_t index = load(&table->buckets[bucket_of(table, key, size)]);
    for (size_t steps = table->slots; index && steps; steps--) {
        const uint64_t *found = entry(table, index);
        if (load(&found[KEY_SIZE]) == size && begins_with(&found[KEY], key, size)) {
            return index;
        }
        index = load(&found[NEXT]);
    }
    return 0;
}

/* Makes an entry the newest, or the oldest. */
INLINE void table_move(const struct table *table, uint64_t index, bool newest)
{
    uint64_t *moved = entry(table, index), *ring = table->pool;
    uint64_t older = load(&moved[OLDER]), newer = load(&moved[NEWER]);
    store(&entry(table, older)[NEWER], newer);
    store(&entry(table, newer)[OLDER], older);
    size_t inward = newest ? OLDER : NEWER, outward = newest ? NEWER : OLDER;
    uint64_t neighbour = load(&ring[inward]);
    store(&moved[inward], neighbour);
    store(&moved[outward], 0);
    store(&entry(table, neighbour)[outward], index);
    store(&ring[inward], index);
}

/* As table_move() on each, but with the ring's new end kept in registers. */
INLINE void table_apply_hits(const struct table *table)
{
    uint64_t n = load(&table->head[N_HITS]), newest = load(&table->pool[OLDER]);
    uint64_t *last = entry(table, newest);
    for (size_t i = 0; i < n && i < MAX_HITS; i++) {
        uint64_t index = load(&table->head[HITS + i]), *hit = entry(table, index);
        uint64_t older = load(&hit[OLDER]), newer = load(&hit[NEWER]);
        if (index != newest && load(&hit[KEY_SIZE]) != UNUSED) {
            store(&entry(table, older)[NEWER], newer);
            store(&entry(table, newer)[OLDER], older);
            store(&hit[OLDER], newest);
            store(&last[NEWER], index);
            newest = index;
            last = hit;
        }
    }
    store(&last[NEWER], 0);
    store(&table->pool[OLDER], newest);
    store(&table->head[N_HITS], 0);
}

static inline void table_evict(const struct table *table, uint64_t index)
{
    uint64_t *evicted = entry(table, index);
    if (load(&evicted[KEY_SIZE]) == UNUSED) {
        return;
    }
    uint64_t *link = &table->buckets[load(&evicted[BUCKET]) & table->mask];
    for (size_t steps = table->slots; load(link) != index && steps; steps--) {
        link = &entry(table, load(link))[NEXT];
    }
    store(link, load(&evicted[NEXT]));
    store(&evicted[KEY_SIZE], UNUSED);
    table_move(table, index, false);
}

/* Puts a key that is not in the table, and its value, in the place of entry `index`. */
static inline void table_fill(const struct table *table, uint64_t index, const void *key,
                              size_t key_size, const void *value, size_t value_size)
{
    table_evict(table, index);
    uint64_t *filled = entry(table, index), bucket = bucket_of(table, key, key_size);
    for (size_t i = 0; i < words_for(key_size); i++) {
        store(&filled[KEY + i], word_of(key, key_size, i));
    }
    for (size_t i = 0; i < words_for(value_size); i++) {
        store(&filled[table->value_at + i], word_of(value, value_size, i));
    }
    store(&filled[KEY_SIZE], key_size);
    store(&filled[VALUE_SIZE], value_size);
    store(&filled[BUCKET], bucket);
    store(&filled[NEXT], load(&table->buckets[bucket]));
    store(&table->buckets[bucket], index);
    table_move(table, index, true);
}

#endif
