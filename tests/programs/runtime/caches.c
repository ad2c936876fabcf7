/* Memoization, from outside the enclave and from inside. */
#include "harness.h"
#include "revision.h"

enum { MIB = 1 << 20 };

static struct hotcall_cache *cache;

/* Looks each letter up and stores it on a miss. A hit shows as the letter, and a miss as a dot. */
static bool hits_are(const char *keys, const char *expected)
{
    bool same = true;
    for (; *keys; keys++) {
        char value = '.';
        uint64_t ticket;
        if (!hotcall_cache_find(cache, keys, 1, &value, 1, &ticket)) {
            hotcall_cache_store(cache, ticket, keys, 1, keys, 1);
        }
        same &= value == *expected++;
    }
    return same;
}

/* The model is a string of keys, the oldest first. Long runs of hits alternate with misses. */
static void fifo_and_lru_evict_as_their_model_does(void)
{
    enum { SIZE = 5 };
    for (enum hotcall_policy policy = HOTCALL_FIFO; policy <= HOTCALL_LRU; policy++) {
        char model[SIZE + 2] = "";
        cache = hotcall_cache_create(SIZE, 1, 8, policy);
        for (uint64_t step = 0, state = 1; step < 20000; step++) {
            state = state * 6364136223846793005 + 1;
            char key = (char)('a' + (state >> 40) % (step / 100 % 2 ? SIZE : SIZE + 3));
            char *at = strchr(model, key);
            uint64_t value = 0, ticket;
            bool forgets = state >> 58 == 0;
            REQUIRE(hotcall_cache_find(cache, &key, 1, &value, 8, &ticket) == (at != NULL));
            REQUIRE(value == (at ? (uint64_t)key : 0));
            if (forgets) {
                hotcall_cache_forget(cache, &key, 1);
            } else if (!at) {
                hotcall_cache_store(cache, ticket, &key, 1, &(uint64_t){(uint64_t)key}, 8);
            } else if (policy == HOTCALL_FIFO) {
                continue;
            }
            at = at || forgets || strlen(model) < SIZE ? at : model;
            if (at) {
                memmove(at, at + 1, strlen(at));
            }
            strncat(model, &key, !forgets);
        }
    }
    REQUIRE(!hotcall_cache_create(0, 1, 1, HOTCALL_LRU));
    REQUIRE(!hotcall_cache_create(1, SIZE_MAX, 1, HOTCALL_LRU));
}

static void invalidation_from_outside(void)
{
    char value;
    uint64_t ticket;
    cache = hotcall_cache_create(4, 1, 1, HOTCALL_LRU);
    REQUIRE(hits_are("abc", "..."));
    hotcall_cache_forget(cache, "a", 1);
    REQUIRE(hits_are("abc", ".bc"));
    hotcall_cache_update(cache, "a", 1, "b", 1);
    REQUIRE(hits_are("a", "b"));
    hotcall_cache_forget_value(cache, "b", 1);
    REQUIRE(hits_are("abc", "..c"));
    hotcall_cache_find(cache, "z", 1, &value, 1, &ticket);
    hotcall_cache_clear(cache);
    hotcall_cache_store(cache, ticket, "z", 1, "z", 1); /* this value may predate the clear */
    REQUIRE(hits_are("zabc", "...."));
}

/* With one entry there are two buckets, so most of these collide. */
static void keys_are_compared_whole(void)
{
    char key[21] = {0}, value;
    uint64_t ticket;
    cache = hotcall_cache_create(1, sizeof key, 1, HOTCALL_FIFO);
    hotcall_cache_update(cache, key, sizeof key, "v", 1);
    for (size_t i = 0; i < sizeof key; i++) {
        REQUIRE(!hotcall_cache_find(cache, key, i, &value, 1, &ticket));
        for (key[i] = 1; key[i]; key[i] = (char)(key[i] + 1)) {
            REQUIRE(!hotcall_cache_find(cache, key, sizeof key, &value, 1, &ticket));
        }
    }
    REQUIRE(hotcall_cache_find(cache, key, sizeof key, &value, 1, &ticket) && value == 'v');
}

static uint64_t cost_of_reversing(const char *text, const char *expected)
{
    /* Each call gets buffers at new addresses, which must not affect the key. */
    char *copy = strdup(text), *reversed = calloc(strlen(text) + 1, 1);
    uint64_t before = requests();
    int result = 0;
    OK(HOTCALL_CACHED(runtime, cache, reverse, &result, copy, reversed, strlen(text)));
    REQUIRE(result == -(int)strlen(text) && strcmp(reversed, expected) == 0);
    free(copy);
    free(reversed);
    return requests() - before;
}

static void buffers_are_inputs_and_outputs(void)
{
    static char large[2000];
    cache = hotcall_cache_create(8, 1024, 1024, HOTCALL_LRU);
    OK(HOTCALL_CACHED(runtime, cache, reverse, NULL, "abc", NULL, 3));
    REQUIRE(cost_of_reversing("abc", "cba") == 1 && cost_of_reversing("abd", "dba") == 1);
    REQUIRE(cost_of_reversing("abc", "cba") == 0);
    HOTCALL_FORGET(cache, reverse, NULL, "abc", large, 3);
    REQUIRE(cost_of_reversing("abc", "cba") == 1 && cost_of_reversing("abd", "dba") == 0);
    memset(large, 'x', 700);
    REQUIRE(cost_of_reversing(large, large) + cost_of_reversing(large, large) == 1);
    memset(large, 'x', sizeof large - 1);
    REQUIRE(cost_of_reversing(large, large) + cost_of_reversing(large, large) == 2);

    struct wide wide = {{1, 2, 3}};
    for (uint64_t sum = 0; wide.words[2] < 5; wide.words[2]++) {
        OK(HOTCALL_CACHED(runtime, cache, sum_wide, &sum, wide));
        REQUIRE(sum == 3 + wide.words[2]);
    }
}

static void share_cache(size_t max_bytes)
{
    bool accepted = false;
    cache = hotcall_cache_create(4, 16, 8, HOTCALL_LRU);
    OK(use_cache(eid, &accepted, hotcall_cache_memory(cache), max_bytes));
    REQUIRE(accepted);
}

static int cached(int key)
{
    int value = 0;
    OK(HOTCALL_CACHED(runtime, cache, lookup, &value, key));
    return value;
}

static void invalidation_from_inside(void)
{
    share_cache(0);
    for (int how = FORGET_KEY, old = 0; how <= WRITE_THROUGH; how++) {
        OK(assign(eid, 2, 99, LEAVE));
        REQUIRE(cached(1) == old && cached(2) == 99);
        OK(assign(eid, 1, old = -how, how));
        uint64_t before = requests();
        REQUIRE(cached(1) == old && cached(2) == 99);
        REQUIRE(requests() - before == (how == CLEAR ? 2U : how != WRITE_THROUGH));
    }
    OK(drop_cache(eid));
}

/* Each thread has a key that only it changes, and reads the others' to race with them. */
static void *change_and_read(void *number)
{
    int key = (int)(intptr_t)number;
    for (int value = 1; value < 300; value++) {
        OK(assign(eid, key, value, FORGET_KEY + value % 4));
        REQUIRE(cached(key) == value);
        cached((key + 1 + value % 4) % 5);
    }
    return NULL;
}

static void no_thread_sees_a_stale_value(void)
{
    share_cache(0);
    run_threads(5, change_and_read);
}

static bool intact(void)
{
    bool answer = false;
    OK(is_intact(eid, &answer));
    return answer;
}

static void the_enclave_detects_tampering(void)
{
    enum { MARK = 0x12345678, SIZE = 808 }; /* all of the cache's memory */
    char before[SIZE];
    share_cache(MIB);
    char *memory = hotcall_cache_memory(cache);
    for (int key = 0; key < 7; key++) {
        OK(assign(eid, key, key == 3 ? MARK : key, WRITE_THROUGH));
    }
    REQUIRE(cached(3) == MARK && requests() == 0);
    REQUIRE(cached(0) + cached(0) == 0 && requests() == 2); /* the program does not fill it */
    HOTCALL_FORGET(cache, lookup, NULL, 6);
    REQUIRE(intact());

    char *value = memmem(memory, SIZE, &(int){MARK}, sizeof(int));
    REQUIRE(value != NULL);
    ++*value;
    REQUIRE(!intact());
    --*value;
    REQUIRE(intact()); /* the check cannot see a change that was undone */

    memcpy(before, memory, SIZE);
    OK(assign(eid, 3, 0, FORGET_KEY));
    memcpy(memory, before, SIZE);
    REQUIRE(!intact());
}

static void a_corrupt_cache_cannot_hurt_the_enclave(void)
{
    bool accepted = true;
    share_cache(MIB);
    uint64_t *words = hotcall_cache_memory(cache), state = 1;
    for (int round = 0; round < 500; round++) {
        for (int i = 1; i < 100; i++) { /* word 0 is the lock; setting it would only block */
            state = state * 6364136223846793005 + 1;
            words[i] = state >> (round % 2 ? 61 : state >> 58);
        }
        OK(assign(eid, round, round, FORGET_KEY + round / 2 % 4));
        intact();
    }
    OK(drop_cache(eid));
    cache = hotcall_cache_create(MIB / 32, 8, 8, HOTCALL_FIFO);
    OK(use_cache(eid, &accepted, hotcall_cache_memory(cache), MIB));
    REQUIRE(!accepted && total() == 0);
}

const struct named_case cases[] = {
    CASE(fifo_and_lru_evict_as_their_model_does),
    CASE(invalidation_from_outside),
    CASE(keys_are_compared_whole),
    CASE(buffers_are_inputs_and_outputs),
    CASE(invalidation_from_inside),
    CASE(no_thread_sees_a_stale_value),
    CASE(the_enclave_detects_tampering),
    CASE(a_corrupt_cache_cannot_hurt_the_enclave),
    {NULL, NULL},
};
