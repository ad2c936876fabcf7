/* The hash table behind each cache. An entry is in up to three kinds of list: the chain of its
 * whole key, one chain for each index, and the list by age that decides which entry is evicted. */
#include "cache.h"

/* The start of a slot. After the call's words comes a pointer to the saved buffers, if the ECall
 * has buffers, and the slot ends with one `struct link` for each index. */
struct entry {
    uint32_t hash, next;
    uint32_t older, newer;
    struct sponsor sponsor;
    uint64_t words[]; /* for a buffer, the word only says whether the pointer was non-null */
};

enum { FIRST_BUCKETS = 16 }; /* a cache line of them */

struct link {
    uint32_t next, previous;
};

INLINE struct entry *slot(const struct cache *cache, uint32_t number)
{
    return (struct entry *)(cache->slots + (size_t)number * cache->slot_size);
}

/* Returns an entry's link in the chain of an index. The links count back from the slot's end. */
INLINE struct link *link_of(const struct cache *cache, uint32_t number, unsigned index)
{
    return (struct link *)slot(cache, number + 1) - 1 - index;
}

INLINE bool has_buffers(const struct ecall *ecall)
{
    return ecall->inputs | ecall->outputs;
}

INLINE uint64_t *buffers_of(const struct ecall *ecall, const struct entry *entry)
{
    return has_buffers(ecall) ? address_in(entry->words[ecall->n_words]) : NULL;
}

/* Hashes the words in `mask`. If `positions` is given, word `w` is read from `words[positions[w]]`,
 * so that a writer's words hash like the entry that they match. */
INLINE uint32_t hash_words(const struct cache *cache, uint32_t mask, const uint64_t *words,
                           const uint8_t *positions)
{
    uint64_t others = 0, counted = 0;
    EACH_BIT (word, mask) {
        uint64_t value = words[positions ? positions[word] : word];
        if (word == cache->counter_word) {
            counted = locality_hash(value);
        } else {
            others = mix(others + 1, value);
        }
    }
    return (uint32_t)((others + counted) >> 32);
}

INLINE uint32_t hash_key(const struct ecall *ecall, const uint64_t *words)
{
    uint32_t hash = hash_words(ecall->cache, ecall->cache->key_words, words, NULL);
    return ecall->inputs ? hash + (uint32_t)buffers_hash(ecall, words) : hash;
}

INLINE uint32_t *key_bucket(const struct cache *cache, uint32_t hash)
{
    return &cache->buckets[hash & cache->bucket_mask];
}

INLINE uint32_t *index_bucket(const struct cache *cache, unsigned index, const uint64_t *words,
                              const uint8_t *positions)
{
    uint32_t hash = hash_words(cache, cache->indexes[index], words, positions);
    return key_bucket(cache, hash) + (index + 1) * (cache->bucket_mask + (size_t)1);
}

INLINE bool has_key(const struct ecall *ecall, const struct entry *entry, const uint64_t *words)
{
    EACH_BIT (word, ecall->cache->key_words) {
        if (entry->words[word] != words[word]) {
            return false;
        }
    }
    EACH_BIT (word, (ecall->inputs | ecall->outputs) & ~1U) {
        if (!entry->words[word] != !words[word]) {
            return false;
        }
    }
    return !ecall->inputs || buffers_match(ecall, buffers_of(ecall, entry), words);
}

INLINE uint32_t find(const struct ecall *ecall, const uint64_t *words, uint32_t hash)
{
    const struct cache *cache = ecall->cache;
    uint32_t number = *key_bucket(cache, hash);
    for (const struct entry *entry; number; number = entry->next) {
        entry = slot(cache, number);
        if (entry->hash == hash && has_key(ecall, entry, words)) {
            break;
        }
    }
    return number;
}

static __attribute__((noinline)) uint32_t search(const struct ecall *ecall, const uint64_t *words)
{
    return ecall->cache->n ? find(ecall, words, hash_key(ecall, words)) : 0;
}

/* A program mostly takes answers in the order in which they were stored or last taken. So the list
 * by age serves as a cursor, which spares most lookups the hash and the bucket's cache line. */
INLINE uint32_t look_up(const struct ecall *ecall, const uint64_t *words)
{
    struct cache *cache = ecall->cache;
    uint32_t number = cache->expected;
    if (!number || !has_key(ecall, slot(cache, number), words)) {
        number = search(ecall, words);
    }
    cache->expected = number ? slot(cache, number)->newer : cache->expected;
    return number;
}

INLINE void unlink_by_age(const struct cache *cache, const struct entry *entry)
{
    slot(cache, entry->older)->newer = entry->newer;
    slot(cache, entry->newer)->older = entry->older;
}

INLINE void make_newest(const struct cache *cache, uint32_t number)
{
    struct entry *head = slot(cache, 0), *entry = slot(cache, number);
    entry->newer = 0;
    entry->older = head->older;
    slot(cache, head->older)->newer = number;
    head->older = number;
}

static void drop(struct engine *engine, const struct ecall *ecall, uint32_t number)
{
    struct cache *cache = ecall->cache;
    struct entry *entry = slot(cache, number);
    uint32_t *next = key_bucket(cache, entry->hash);
    while (*next != number) {
        next = &slot(cache, *next)->next;
    }
    *next = entry->next;
    for (unsigned index = 0; index < cache->n_indexes; index++) {
        struct link link = *link_of(cache, number, index);
        next = link.previous ? &link_of(cache, link.previous, index)->next
                             : index_bucket(cache, index, entry->words, NULL);
        *next = link.next;
        link_of(cache, link.next, index)->previous = link.previous;
    }
    unlink_by_age(cache, entry);
    if (cache->expected == number) {
        cache->expected = entry->newer;
    }
    if (has_buffers(ecall)) {
        allocator_free(&engine->allocator, buffers_of(ecall, entry));
    }
    entry->hash = 0;
    for (unsigned word = 0; word < ecall->n_words; word++) {
        store(&entry->words[word], 0);
    }
    entry->next = cache->free;
    cache->free = number;
    if (!--cache->n) {
        cache->free = cache->n_used = 0; /* new entries will fill the slots in order again */
    }
}

void cache_clear(struct engine *engine, const struct ecall *ecall)
{
    while (ecall->cache->n) {
        drop(engine, ecall, slot(ecall->cache, 0)->older);
    }
}

void cache_drop(struct engine *engine, const struct invalidator *invalidator, const uint64_t *words)
{
    const struct cache *cache = invalidator->cache;
    const uint8_t *equals = invalidator->equals;
    bool is_by_key = invalidator->index == BY_WHOLE_KEY;
    uint32_t number = is_by_key
                          ? *key_bucket(cache, hash_words(cache, cache->key_words, words, equals))
                          : *index_bucket(cache, invalidator->index, words, equals);
    for (uint32_t next; number; number = next) {
        const struct entry *entry = slot(cache, number);
        next = is_by_key ? entry->next : link_of(cache, number, invalidator->index)->next;
        uint64_t difference = 0;
        EACH_BIT (word, invalidator->compared) {
            difference |= entry->words[word] ^ words[equals[word]];
        }
        if (!difference) {
            drop(engine, invalidator->cached, number);
        }
    }
}

bool cache_holds(const struct ecall *ecall, const uint64_t *words)
{
    return look_up(ecall, words);
}

bool cache_answer(struct engine *engine, struct call *call)
{
    const struct ecall *ecall = call->ecall;
    const struct cache *cache = ecall->cache;
    uint32_t number = look_up(ecall, call->words);
    struct entry *entry = slot(cache, number);
    if (!number || !is_on(engine, entry->sponsor.owner)) {
        return false;
    }
    if (entry->sponsor.account) {
        account_credit(engine, entry->sponsor.account);
        entry->sponsor.account = NO_ACCOUNT;
    }
    if (engine->audit.verify) {
        call->has_cached_digest = true;
        call->cached_owner = entry->sponsor.owner;
        call->cached_digest = saved_answer_digest(ecall, entry->words[0], buffers_of(ecall, entry));
        return true;
    }
    if (ecall->outputs) {
        buffers_restore(ecall, buffers_of(ecall, entry), call->words);
    }
    call_set_result(call, entry->words[0]);
    if (cache->is_lru && entry->newer) {
        unlink_by_age(cache, entry);
        make_newest(cache, number);
    }
    count(engine, &tally_of(engine, entry->sponsor.owner)->applied);
    if (cache->is_memoized) {
        /* Without the prefetch, memoization would have stored the answer at this call. So any
         * further hits count towards the memoization. */
        entry->sponsor.owner = cache->owner;
    }
    return true;
}

static void link_by_hash(const struct cache *cache, uint32_t number)
{
    struct entry *entry = slot(cache, number);
    uint32_t *bucket = key_bucket(cache, entry->hash);
    entry->next = *bucket;
    *bucket = number;
    for (unsigned index = 0; index < cache->n_indexes; index++) {
        bucket = index_bucket(cache, index, entry->words, NULL);
        link_of(cache, *bucket, index)->previous = number;
        *link_of(cache, number, index) = (struct link){*bucket, 0};
        *bucket = number;
    }
}

/* The tables of buckets begin small and grow with the entries. At their full size, each of a few
 * hundred entries would have a cache line of buckets to itself. */
static __attribute__((noinline)) void double_buckets(struct cache *cache)
{
    size_t n_buckets = cache->bucket_mask + (size_t)1;
    memset(cache->buckets, 0, (cache->n_indexes + 1U) * n_buckets * sizeof *cache->buckets);
    cache->bucket_mask = (uint32_t)(2 * n_buckets - 1);
    for (uint32_t number = slot(cache, 0)->newer; number; number = slot(cache, number)->newer) {
        link_by_hash(cache, number);
    }
}

INLINE void note_stored(struct cache *cache, uint32_t number, struct sponsor sponsor)
{
    slot(cache, number)->sponsor = sponsor;
    make_newest(cache, number);
    cache->expected = cache->expected ? cache->expected : number;
}

bool cache_store(struct engine *engine, const struct ecall *ecall, const uint64_t *key,
                 const uint64_t *words, struct sponsor sponsor, const void *zeroes_from)
{
    struct cache *cache = ecall->cache;
    if ((cache->has_only_result && words[0] != cache->only_result) ||
        !is_on(engine, sponsor.owner)) {
        return false;
    }
    uint64_t *buffers = NULL;
    if (has_buffers(ecall) &&
        !(buffers = buffers_save(&engine->allocator, ecall, key, words, zeroes_from))) {
        return false;
    }
    uint32_t hash = hash_key(ecall, key), old = find(ecall, key, hash);
    if (old && !buffers && slot(cache, old)->words[0] == words[0]) {
        unlink_by_age(cache, slot(cache, old));
        note_stored(cache, old, sponsor);
        return true;
    }
    if (old || cache->n == cache->capacity) {
        drop(engine, ecall, old ? old : slot(cache, 0)->newer);
    } else if (cache->n > cache->bucket_mask) {
        double_buckets(cache);
    }
    uint32_t number = cache->free ? cache->free : ++cache->n_used;
    struct entry *entry = slot(cache, number);
    cache->free = cache->free ? entry->next : 0;
    entry->hash = hash;
    entry->words[0] = ecall->outputs & 1 ? 0 : words[0];
    for (unsigned word = 1; word < ecall->n_words; word++) {
        entry->words[word] = cache->key_words >> word & 1 ? key[word] : key[word] != 0;
    }
    if (buffers) {
        entry->words[ecall->n_words] = (uintptr_t)buffers;
    }
    link_by_hash(cache, number);
    note_stored(cache, number, sponsor);
    cache->n++;
    return true;
}

static uint32_t key_words(const struct ecall *ecall)
{
    return ((1U << ecall->n_words) - 2) & ~(ecall->inputs | ecall->outputs);
}

void cache_add_index(const struct ecall *cached, struct invalidator *invalidator)
{
    struct cache *cache = cached->cache;
    cache->counter_word = (uint8_t)(31 - __builtin_clz(invalidator->compared));
    if (invalidator->compared == key_words(cached) && !cached->inputs) {
        invalidator->index = BY_WHOLE_KEY;
        return;
    }
    unsigned index = 0;
    while (index < cache->n_indexes && cache->indexes[index] != invalidator->compared) {
        index++;
    }
    if (index == MAX_INDEXES) {
        invalidator->compared = 0; /* no index is left, so the invalidator drops every entry */
    } else if (index == cache->n_indexes) {
        cache->indexes[cache->n_indexes++] = invalidator->compared;
    }
    invalidator->index = (uint8_t)index;
}

/* The whole capacity is allocated at once. That is cheap, because pages that no answer reaches are
 * never touched. */
bool cache_open(struct engine *engine, const struct ecall *ecall)
{
    struct cache *cache = ecall->cache;
    cache->key_words = key_words(ecall);
    if (!cache->counter_word && cache->key_words) {
        cache->counter_word = (uint8_t)(31 - __builtin_clz(cache->key_words));
    }
    size_t n_words = has_buffers(ecall) ? ecall->n_words + 1U : ecall->n_words;
    size_t n_buckets = (size_t)2 << (31 - __builtin_clz(cache->capacity));
    cache->bucket_mask = (uint32_t)(n_buckets < FIRST_BUCKETS ? n_buckets : FIRST_BUCKETS) - 1;
    cache->slot_size = (uint32_t)(sizeof(struct entry) + n_words * sizeof(uint64_t) +
                                  cache->n_indexes * sizeof(struct link));
    cache->slots =
        allocator_alloc(&engine->allocator, (cache->capacity + (size_t)1) * cache->slot_size);
    cache->buckets = allocator_alloc(&engine->allocator,
                                     (cache->n_indexes + 1U) * n_buckets * sizeof *cache->buckets);
    return cache->slots && cache->buckets;
}
