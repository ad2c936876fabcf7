/* What the gate's files share. The rules' lock is held unless a comment says otherwise. */
#ifndef HOTCALL_GATE_PRIVATE_H
#define HOTCALL_GATE_PRIVATE_H

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "hotcall_gate.h"
#include "lock.h"

enum {
    MAX_WORDS = 1 + HOTCALL_MAX_ARGUMENTS,
    MAX_CONDITIONS = 5,
    MAX_MAKES = 64,
    MAX_BUFFER = 1 << 28
};

struct pointer {
    enum hotcall_role role;
    unsigned size, count;
    uint64_t unit;
};

/* What one ECall drops from another's cache. */
struct stale {
    struct ecall *cached;
    uint32_t mask; /* of `theirs` */
    bool needs_result;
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
    bool fits, is_hot, is_deferred, is_checked;
    uint16_t result_code;
    uint32_t id, pointer_mask, n_stales;
    struct stale *stales;
    hotcall_after *after;
    uint64_t deferred_result, last_flush;
    struct ecall *destroyer;
    struct answers answers;
    struct pointer pointers[MAX_WORDS];
};

struct words {
    uint64_t *at;
    size_t n, capacity;
};

struct copy {
    struct copy *next;
    uint64_t bytes[];
};

/* Each call takes the rules' `queued_words`: an id, and words whose buffers are copies. */
struct queue {
    struct words calls;
    struct copy *copies;
};

/* One transition. Each call in its graph logs a tag, its words, and so its buffers' addresses. */
enum { BEGUN, DRAINED, STOPPED, LOGGED, N_STATES };
enum kind { QUEUED, OWN, ASKED, MADE, ASKED_AHEAD /* its round follows its words */, N_KINDS = 8 };
/* In a tag, above the kind: the call's last room was trimmed, and its end comes last. */
enum { TRIMMED = N_KINDS, ID_SHIFT = 4 };
struct hotcall_trip {
    struct hotcall_graph graph; /* first, since the macros know a trip by it */
    struct hotcall_trip *next;
    struct hotcall_rules *rules;
    struct queue queue;
    struct words log, rooms;
    hotcall_list log_list, room_list, state_list;
    hotcall_value log_at, room_at, round;
    hotcall_value last_room, last_room_words;
    size_t rounds;            /* how often the node that is being added may run */
    const uint64_t *own;      /* the words of the caller's call, while its graph is being added */
    uint64_t state[N_STATES]; /* the enclave writes it */
    const struct ecall *own_ecall;
    unsigned n_makes, makes[MAX_MAKES]; /* the ids that it makes ahead */
    uint64_t asks;                      /* a bit for each id that it asks ahead, modulo 64 */
    bool writes, is_hot;
};

struct hotcall_rules {
    struct hotcall_gate *gate;
    struct hotcall_rules *next;
    struct lock lock;
    sem_t alarm;
    _Atomic sgx_enclave_id_t eid;
    sgx_enclave_id_t closed;
    struct hotcall *ordinary, *hot;
    hotcall_ocall_bridge *hot_ocalls[HOTCALL_MAX_OCALLS];
    struct stale *last_stale;
    struct queue queue;
    size_t capacity, queued_words;
    uint64_t deadline_us, n_flushes;
    bool has_timer, timer_sleeps, all_hot;
    struct hotcall_trip *carrier, *spare;
    uint64_t clock;            /* ticks when a writer leaves or lands */
    size_t n_writers, n_blind; /* in flight; of these, graphs that have yet to say what they did */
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
void hotcall_give(struct hotcall_visit *visit, const struct ecall *ecall, uint64_t result);

/* answers.c */
void hotcall_answers_open(struct ecall *ecall);
bool hotcall_answers_find(struct ecall *ecall, uint64_t *words);
void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words, const void *trimmed_at);
void hotcall_answers_outdate(const struct ecall *writer, const uint64_t *words, bool has_result);
void hotcall_answers_clear(struct hotcall_rules *rules);

/* queue.c. Whatever waits or travels gives up the lock meanwhile. */
bool hotcall_queue_add(struct hotcall_rules *rules, const struct ecall *ecall,
                       const uint64_t *words);
void hotcall_queue_outdate(struct hotcall_rules *rules);
void hotcall_queue_await(struct hotcall_rules *rules);
void hotcall_queue_flush(struct hotcall_rules *rules);
void hotcall_queue_check(struct hotcall_rules *rules, const struct ecall *ecall,
                         sgx_status_t status, uint64_t result);
void *hotcall_copy(struct queue *queue, const void *bytes, size_t size);

/* graph.c. A trip begins with the queued calls. */
void hotcall_trip_begin(struct hotcall_trip *trip);
void hotcall_trip_end(struct hotcall_trip *trip);
void hotcall_trip_add_own(struct hotcall_trip *trip, const struct ecall *ecall,
                          const uint64_t *words);

/* trip.c */
struct record {
    struct ecall *ecall;
    enum kind kind;
    uint64_t *words;
    const void *trimmed_at; /* an output that would pass this address has only zeroes from there */
};
struct hotcall_trip *hotcall_trip_take(struct hotcall_rules *rules);
/* Gives the call that failed, if one did. Afterwards the log holds those that succeeded. */
struct record hotcall_trip_run(struct hotcall_trip *trip, sgx_status_t *status);
void hotcall_trip_give_back(struct hotcall_trip *trip);
bool hotcall_record_is(const struct record *record, const struct hotcall_visit *visit);

static inline bool trip_read(const struct hotcall_trip *trip, size_t *at, struct record *record)
{
    if (*at >= trip->log.n) {
        return false;
    }
    uint64_t *tag = &trip->log.at[*at];
    *record =
        (struct record){&trip->rules->ecalls[*tag >> ID_SHIFT], *tag % N_KINDS, tag + 1, NULL};
    *at += 1 + record->ecall->n_words + (record->kind == ASKED_AHEAD);
    if (*tag & TRIMMED) {
        record->trimmed_at = &trip->rooms.at[trip->log.at[(*at)++]];
    }
    return true;
}

/* rounds.c: what a thread gathered for a graph that runs ahead. */
struct rounds {
    hotcall_ahead *build;
    char *at;
    size_t n, size, n_sent;
    struct hotcall_trip *trip; /* of the last batch */
};
/* Sends the batch that begins at `n_sent`, and gives what hotcall_trip_run() does. */
struct record hotcall_rounds_send(struct rounds *rounds, struct hotcall_rules *rules,
                                  sgx_status_t *status);
/* Without the lock. */
void hotcall_rounds_free(struct rounds *rounds);

/* making.c, without the lock. The first takes the rounds over, if it gives true. */
bool hotcall_making_begin(struct hotcall_gate *gate, struct hotcall_rules *rules,
                          const struct rounds *rounds, uint64_t serial, bool is_sequence);
void hotcall_making_end(uint64_t serial);
bool hotcall_making_answer(struct hotcall_rules *rules, struct hotcall_visit *visit);

/* asking.c, likewise. The last two need the lock, and say whether they asked. */
bool hotcall_asking_begin(struct hotcall_gate *gate, const struct rounds *rounds, uint64_t serial,
                          bool resumes);
void hotcall_asking_end(uint64_t serial);
bool hotcall_asking_wake(struct hotcall_rules *rules);
bool hotcall_asking_resume(struct hotcall_rules *rules, const struct hotcall_visit *missed);

#endif
