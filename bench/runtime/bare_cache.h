/* A yardstick for a cache hit: the least that an LRU table does, with no lock and no key but a
 * hash. Like a hit and unlike a bare call, it slows down when the core's other thread is busy. */
#ifndef BENCH_BARE_CACHE_H
#define BENCH_BARE_CACHE_H

#include <stdint.h>

#include "../timing.h"

enum { BARE_KEYS = 64, BARE_HITS = 20000 };

struct bare_entry {
    struct bare_entry *next, *older, *newer;
    uint32_t hash, value;
};

static struct bare_entry bare_entries[BARE_KEYS], bare_ages, *bare_buckets[BARE_KEYS];

static uint32_t bare_hash(uint32_t key)
{
    for (int round = 0; round < 3; round++) {
        key = (key ^ key >> 15) * 0x9e3779b1U;
    }
    return key;
}

static void bare_touch(struct bare_entry *entry)
{
    entry->older = bare_ages.older;
    entry->newer = &bare_ages;
    entry->older->newer = entry;
    bare_ages.older = entry;
}

static __attribute__((noinline)) uint32_t bare_hit(uint32_t key)
{
    uint32_t hash = bare_hash(key);
    struct bare_entry *entry = bare_buckets[hash % BARE_KEYS];
    while (entry->hash != hash) {
        entry = entry->next;
    }
    entry->older->newer = entry->newer;
    entry->newer->older = entry->older;
    bare_touch(entry);
    return entry->value;
}

static double time_bare_hit(void)
{
    for (uint32_t key = 0; key < BARE_KEYS; key++) {
        bare_buckets[key] = NULL;
    }
    bare_ages.older = bare_ages.newer = &bare_ages;
    for (uint32_t key = 0; key < BARE_KEYS; key++) {
        struct bare_entry **bucket = &bare_buckets[bare_hash(key) % BARE_KEYS];
        bare_entries[key] = (struct bare_entry){.next = *bucket, .hash = bare_hash(key)};
        bare_touch(*bucket = &bare_entries[key]);
    }
    double start = now();
    for (uint32_t i = 0; i < BARE_HITS; i++) {
        bare_hit(i % BARE_KEYS);
    }
    return (now() - start) / BARE_HITS;
}

#endif
