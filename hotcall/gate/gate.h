/* What the gate's files share. The rules' lock is held unless a comment says otherwise. */
#ifndef HOTCALL_GATE_PRIVATE_H
#define HOTCALL_GATE_PRIVATE_H

#include <pthread.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "hotcall_gate.h"
#include "lock.h"

enum {
    MAX_WORDS = 1 + HOTCALL_MAX_ARGUMENTS,
    MAX_CONDITIONS = 5,
    MAX_RERUNS = 4,
    MAX_BUFFER = 1 << 28
};

struct pointer {
    enum hotcall_role role;
    unsigned size, count;
    uint64_t unit;
};

/* What one ECall drops from another's cache. */
struct stale {
    struct ecall *cached; /* NULL if it drops the origin of `handle` instead, or with 0 all */
    /* If there is one, `ours` are the words with which it created the writer's word `handle`. */
    const struct ecall *creator;
    uint32_t mask; /* of `theirs` */
    bool needs_result;
    uint8_t handle;
    uint8_t n, theirs[MAX_CONDITIONS], ours[MAX_CONDITIONS];
};

struct answers {
    uint32_t n, bucket_mask;
    /* A hit takes the lock only in a cache that is fuller than this, where its age matters. */
    uint32_t most_unlocked;
    uint32_t slot_size;
    char *slots;
    uint32_t *by_key, *by_subject; /* the second is NULL if the subject is the whole key */
    uint32_t capacity, n_used, free;
    uint32_t subject; /* the words by which most writers pick what they drop */
    bool is_lru, is_picky;
    uint64_t only_result;
    uint64_t factors[MAX_WORDS];
};

/* What most calls need comes first, since a request finds little of it in the processor's cache. */
struct ecall {
    uint8_t n_words;
    bool fits, is_hot, is_deferred, is_checked, writes;
    uint8_t parent;  /* the word whose origin its result shares, or 0 */
    uint8_t watched; /* the word that it leaves in `latest` */
    uint16_t result_code;
    uint32_t id, n_stales;
    uint32_t pointer_mask, input_mask, output_mask; /* the words that lead to buffers */
    struct stale *stales;
    hotcall_after *after;
    uint64_t deferred_result, last_flush;
    struct ecall *destroyer;
    const struct ecall *creator; /* whose origins it keeps, if it returns such a handle too */
    char *origins;
    uint64_t *latest;
    struct hotcall_rules *rules;
    struct answers answers;
    struct pointer pointers[MAX_WORDS];
};

struct words {
    uint64_t *at;
    size_t n, capacity;
};

struct copy {
    struct copy *next;
    _Alignas(max_align_t) uint64_t bytes[];
};

/* Each call takes the rules' `queued_words`: an id, and words whose buffers are copies. */
struct queue {
    struct words calls;
    struct copy *copies;
};

/* What a thread gathered for a graph that runs ahead. */
struct rounds {
    hotcall_ahead *build;
    char *at;
    size_t n, size, n_sent;
    struct hotcall_trip *trip; /* of the last batch */
    bool is_fixed;             /* its log has every call that the rounds would make again */
};

struct hotcall_rules {
    struct lock lock;
    _Atomic sgx_enclave_id_t eid;
    size_t n_flights;
    size_t n_writers, n_blind; /* in flight; of these, graphs that have yet to say what they did */
    uint64_t clock;            /* ticks when a writer leaves or lands */
    uint64_t era;              /* ticks when all origins are dropped */
    struct hotcall_gate *gate;
    struct hotcall *ordinary, *hot;
    struct hotcall_trip *carrier, *spare;
    struct queue queue;
    size_t capacity, queued_words;
    uint64_t deadline_us, n_flushes;
    bool has_timer, timer_sleeps, all_hot;
    pthread_t timer;
    sem_t alarm;
    sgx_enclave_id_t closed;
    struct hotcall_rules *next;
    struct stale *last_stale;
    hotcall_ocall_bridge **hot_ocalls; /* by id; NULL if there are none */
    struct rounds reruns[MAX_RERUNS];  /* the latest first */
    struct ecall ecalls[];
};

// NOLINTBEGIN(bugprone-macro-parentheses): it declares `word`
#define EACH_WORD(word, mask)                                                                      \
    for (uint32_t left = (mask), word; left && (word = __builtin_ctz(left), true); left &= left - 1)
// NOLINTEND(bugprone-macro-parentheses)

static inline void *address_in(uint64_t word)
{
    return (void *)(uintptr_t)word;
}

extern __thread struct hotcall_thread {
    bool is_inside; /* an ECall that passed the gate */
    bool is_ahead;  /* it has a graph that makes its calls ahead */
} hotcall_thread;
extern _Atomic size_t hotcall_n_ahead; /* how many threads have one */

/* SIZE_MAX if it is too large to keep. */
static inline size_t buffer_size(const struct ecall *ecall, const uint64_t *words, unsigned word)
{
    const struct pointer *pointer = &ecall->pointers[word];
    uint64_t size = words[word] ? pointer->unit : 0;
    if (__builtin_mul_overflow(size, pointer->size ? words[pointer->size] : 1, &size) ||
        __builtin_mul_overflow(size, pointer->count ? words[pointer->count] : 1, &size)) {
        return SIZE_MAX;
    }
    return size > MAX_BUFFER ? SIZE_MAX : size;
}

static inline bool is_opaque(const struct ecall *ecall, const uint64_t *words)
{
    EACH_WORD(word, ecall->pointer_mask)
    {
        if (words[word] && (ecall->pointers[word].role == HOTCALL_OPAQUE ||
                            buffer_size(ecall, words, word) == SIZE_MAX)) {
            return true;
        }
    }
    return false;
}

/* rules.c. Running out of memory aborts, since calls that were answered may be lost by it. */
_Noreturn void hotcall_gate_abort(const char *why, unsigned id);
void *hotcall_gate_allocate(void *old, size_t size);
uint64_t *hotcall_words_add(struct words *words, size_t n);

/* life.c, without the lock. NULL if the gate serves another enclave. */
struct hotcall_rules *hotcall_gate_open(struct hotcall_gate *gate, sgx_enclave_id_t eid);

/* gate.c */
void hotcall_depart(struct hotcall_rules *rules, struct hotcall_flight *flight, bool writes);
/* Whether no other writer overlapped it, so that its answers may be kept. */
bool hotcall_land(struct hotcall_rules *rules, const struct hotcall_flight *flight);

/* A copy of a fixed size is one instruction. */
INLINE void give(struct hotcall_visit *visit, const struct ecall *ecall, uint64_t result)
{
    size_t size = visit->result ? ecall->result_code & HOTCALL_SIZE : 0;
    if (size == sizeof result) {
        memcpy(visit->result, &result, sizeof result);
    } else if (size == sizeof(uint32_t)) {
        memcpy(visit->result, &result, sizeof(uint32_t));
    } else {
        for (unsigned char *byte = visit->result; size--; result >>= 8) {
            *byte++ = (unsigned char)result;
        }
    }
    visit->status = SGX_SUCCESS;
}

/* answers.c */
void hotcall_answers_open(struct ecall *ecall);
bool hotcall_answers_find(struct ecall *ecall, uint64_t *words);
/* Whether it has an answer to an earlier call. False if that had inputs, which may be gone. */
bool hotcall_answers_hold(const struct ecall *ecall, const uint64_t *words);
void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words, const void *trimmed_at);
void hotcall_answers_outdate(const struct ecall *writer, const uint64_t *words, bool has_result);
void hotcall_answers_clear(struct hotcall_rules *rules);

/* origins.c. The last takes a call that has a `creator`, once it has returned. */
void hotcall_origins_open(struct ecall *creator);
const uint64_t *hotcall_origins_find(const struct ecall *creator, uint64_t handle);
void hotcall_origins_end(const struct stale *ending, const uint64_t *words);
void hotcall_origins_note(const struct ecall *ecall, const uint64_t *words, bool was_alone);

/* Stores what a call showed. True if the queued calls may now have more to drop. */
INLINE bool learn(struct ecall *ecall, const uint64_t *words, const void *trimmed_at, bool may_keep)
{
    bool keeps = may_keep && ecall->answers.capacity;
    if (ecall->creator) {
        hotcall_origins_note(ecall, words, may_keep);
    }
    if (keeps) {
        hotcall_answers_keep(ecall, words, trimmed_at);
    }
    return keeps || ecall->creator;
}

/* queue.c. Whatever waits or travels gives up the lock meanwhile. */
bool hotcall_queue_add(struct hotcall_rules *rules, const struct ecall *ecall,
                       const uint64_t *words);
void hotcall_queue_outdate(struct hotcall_rules *rules);
void hotcall_queue_await(struct hotcall_rules *rules);
void hotcall_queue_flush(struct hotcall_rules *rules);
void hotcall_queue_check(struct hotcall_rules *rules, const struct ecall *ecall,
                         sgx_status_t status, uint64_t result);
void *hotcall_copy(struct queue *queue, const void *bytes, size_t size);

/* timer.c. The first also wakes it. The second follows the gate's letting go of its enclave, and
 * gives up the lock meanwhile. */
bool hotcall_timer_start(struct hotcall_rules *rules);
void hotcall_timer_stop(struct hotcall_rules *rules);

#endif
