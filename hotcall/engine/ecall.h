/* What the plan's rules say about each ECall. rules.c fills these structs in.
 *
 * The engine handles a call as an array of 64-bit words. Word 0 is the result, and the arguments
 * follow in order. A field that names a word holds an index into that array, and a set of words is
 * a bit mask. */
#ifndef ENGINE_ECALL_H
#define ENGINE_ECALL_H

#include "hotcall_engine.h"

enum {
    MAX_WORDS = 1 + HOTCALL_MAX_ARGUMENTS,
    MAX_DEFERRED = 64, /* deferrable ECalls; one bit mask must say which a queue holds */
};

/* Loops over the indexes of the bits that are set in `mask`, from the lowest up. */
// NOLINTBEGIN(bugprone-macro-parentheses): it declares `bit`
#define EACH_BIT(bit, mask)                                                                        \
    for (uint64_t bit##_left = (mask), bit;                                                        \
         bit##_left && (bit = (uint64_t)__builtin_ctzll(bit##_left), true);                        \
         bit##_left &= bit##_left - 1)
// NOLINTEND(bugprone-macro-parentheses)

/* A fact is something that the engine knows about its enclave and that an ECall can make untrue.
 * This type is a set of facts. The contents of each cache are one fact, with one of the low bits.
 * If there are more caches than bits, some share a bit, which is safe but stores fewer answers. */
typedef uint64_t facts;
enum { N_CACHE_BITS = 61 };
#define FACT_HEAP ((facts)1 << 61)    /* which buffer sizes fit in the enclave's heap */
#define FACT_ORIGINS ((facts)1 << 62) /* the arguments with which each handle was created */
#define FACT_ALIVE ((facts)1 << 63)   /* the enclave still runs calls */
#define ALL_FACTS (~(facts)0)

/* Says where a word lies in the marshalling struct. `type` is its size in bytes, plus
 * HOTCALL_SIGNED if it has a sign. For a value wider than 8 bytes, the word holds its address. */
struct field {
    uint16_t offset, type;
};

/* Describes the buffer behind a pointer argument. The buffer has `unit` bytes, multiplied by the
 * values of the words `size` and `count`. An index of 0 means that there is no such factor. */
struct pointer {
    uint8_t role; /* flags of enum hotcall_role */
    uint8_t size, count;
    uint64_t unit;
    size_t size_that_fit; /* the buffer's size when the bridge last found heap space for it */
};

/* A rule by which one ECall, the writer, drops entries from the cache of another. An entry is
 * dropped if, for each word `w` in `compared`, its word `w` equals the writer's word
 * `equals[w]`. */
struct invalidator {
    struct invalidator *next;
    /* If this is NULL, the rule drops no entries. It discards the origin of the handle in the word
     * `handle` instead, or all origins if `handle` is 0. */
    struct ecall *cached;
    const struct cache *cache; /* that of `cached`, which spares a cache line if it is empty */
    /* If this is set, entries are compared with the origin of the writer's word `handle`. So
     * `equals` names words of the call to `creator` that returned that handle. */
    struct ecall *creator;
    uint32_t compared; /* if this set of words is empty, every entry is dropped */
    uint8_t index;     /* the cache's index over the compared words, or BY_WHOLE_KEY */
    uint8_t handle;
    bool needs_result; /* some condition uses the writer's result */
    uint8_t equals[MAX_WORDS];
    /* Unless `bounded` is 0, the conditions hold only while that word of the writer is between
     * `least` and `greatest`. For any other value, every entry is dropped. */
    uint8_t bounded;
    uint64_t least, greatest;
};

/* Each call copies its argument `word` to engine->latest[slot], where prefetches can read it. */
struct watch {
    struct watch *next;
    uint8_t word, slot;
};

/* The front end's callback that adds a prefetch's getters to a graph, after the trigger. */
struct prefetch {
    struct prefetch *next;
    hotcall_prefetch *build;
    const void *context;
    unsigned owner;
};

/* The fields that most calls read come first, because little of this struct is still in the
 * processor's cache when a call arrives. */
struct ecall {
    uint8_t n_words;
    bool is_known; /* the rules describe the call; an unknown call may change anything */
    bool fits_runtime, is_deferred;
    bool is_resting;          /* its prefetches are left out for now (cache/accounts.h) */
    uint32_t inputs, outputs; /* the words that point to buffers which the call reads, or writes */
    uint32_t opaque;          /* the words that are pointers with no known role */
    struct cache *cache;
    struct watch *watches;
    struct prefetch *prefetches;
    struct invalidator *invalidators; /* the rules by which this call drops cached answers */
    facts changes;                    /* the facts that the call may make untrue */
    facts changes_by_result; /* the caches whose stale entries only the call's result identifies */
    struct field fields[MAX_WORDS];

    uint32_t id, struct_size;
    bool is_too_long;     /* the call has more than MAX_WORDS words */
    bool is_sdk_worker;   /* a worker of the SDK's own switchless calls enters by this ECall */
    bool allows_deferral; /* other calls may be deferred while it runs: the plan's `beside` */
    bool is_hot;
    bool takes_mailbox;     /* the enclave's runtime can make the call, and so fold its OCalls */
    bool is_result_checked; /* a deferred call that does not return `deferred_result` has failed */
    bool needs_memory;      /* the bridge copies buffers to the enclave's heap, which may be full */
    uint8_t queue_bit;
    uint8_t parent; /* the word with the handle whose origin the result inherits, or 0 */
    unsigned defer_owner, hot_owner;
    uint64_t deferred_result;
    uint64_t fit_epoch;       /* the engine's heap_epoch when each `size_that_fit` was noted */
    struct pointer *pointers; /* indexed by word */
    struct ecall *destroyer;  /* the ECall that undoes this one, by destroying its result */
    struct ecall *creator;    /* the ECall whose table of origins records this call's result */
    char *origins;            /* a creator's table of origins (cache/invalidate.c) */
};

#endif
