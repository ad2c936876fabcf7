/* A cache's memory: a chained hash table over a fixed pool of entries. It consists of 64-bit words,
 * and links entries by index, never by pointer.
 *
 * The enclave works on this memory too, while the host may corrupt it. So the table's dimensions
 * are kept in a separate struct table, each index passes through bound() before use, and each walk
 * along links has a limited number of steps. */
#ifndef HOTCALL_TABLE_H
#define HOTCALL_TABLE_H

#include "words.h"

/* The words of the table's head, after which come the buckets and then the entries. LOCK counts up
 * and is odd while held, so a reader can validate a lookup without locking, as with a seqlock. An
 * LRU hit does not move its entry at once: it appends the entry's index to HITS, and a later holder
 * of the lock applies those hits. */
enum { LOCK, INVALIDATIONS, OWNED, ENTRIES, KEY_BYTES, VALUE_BYTES };
enum { N_HITS = 15, HITS, MAX_HITS = 32, HEAD_WORDS = HITS + MAX_HITS };

/* The words of an entry. OLDER and NEWER link all entries into a ring by age, with the unused ones
 * at the old end, and NEXT links a bucket's chain. Entry 0 is a sentinel: its NEWER is the oldest
 * entry, its OLDER is the newest, and index 0 ends each chain. */
enum { OLDER, NEWER, NEXT, BUCKET, KEY_SIZE, VALUE_SIZE, KEY };
#define UNUSED UINT64_MAX /* the KEY_SIZE of an unused entry */

struct table {
    uint64_t *head, *buckets, *pool;
    size_t slots;    /* the number of entries, with the sentinel */
    size_t mask;     /* the number of buckets, less 1 */
    size_t stride;   /* the words in each entry */
    size_t value_at; /* the word of an entry at which its value begins */
    size_t words;    /* the words in the whole table */
    size_t key_bytes, value_bytes;
};

/* Returns an index that is safe to use. The including file defines it: the enclave forces the index
 * below `count`, and the program trusts it. */
INLINE uint64_t bound(uint64_t index, uint64_t count);

INLINE size_t words_for(size_t bytes)
{
    return (bytes + 7) / 8;
}

/* Computes a table's dimensions, or returns false if the sizes are out of range. The limits keep
 * every product below 2^64. */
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

/* Returns the i-th 8-byte word of `bytes`. A last, partial word is padded with zeroes. */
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

/* Returns the index of the entry with this key, or 0 if there is none. */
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

/* Moves an entry to the new end of the ring if `newest` is true, or else to the old end. */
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

/* Moves each entry that is noted in HITS to the new end of the ring, in order. This has the effect
 * of a table_move() for each, but keeps the ring's new end in registers. */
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
    for (size_t i = KEY; i < table->stride; i++) { /* wipe it, since it may hold a secret */
        store(&evicted[i], 0);
    }
    table_move(table, index, false);
}

/* Evicts entry `index` and reuses it for a key and its value. The key must not be in the table. */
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
