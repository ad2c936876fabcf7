/* What the gate's files share. The rules' lock is held unless a comment says otherwise. */
#ifndef HOTCALL_GATE_PRIVATE_H
#define HOTCALL_GATE_PRIVATE_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "hotcall_gate.h"

enum { MAX_WORDS = 1 + HOTCALL_MAX_ARGUMENTS, MAX_MAKES = 64, MAX_BUFFER = 1 << 28 };

struct pointer {
    enum hotcall_role role;
    unsigned size, count;
    uint64_t unit;
};

/* What one ECall drops from another's cache. */
struct stale {
    struct stale *next;
    struct ecall *cached;
    unsigned n, theirs[MAX_WORDS], ours[MAX_WORDS];
    uint32_t mask; /* of `theirs` */
    bool needs_result;
};

struct link {
    struct link *next, *previous;
};

struct answers {
    size_t capacity, n, n_buckets;
    bool is_lru, is_picky;
    uint64_t only_result;
    uint32_t subject; /* the words by which most writers pick what they drop */
    struct link *by_key, *by_subject, by_age;
};

struct ecall {
    unsigned id, n_words, result_code;
    bool fits, is_hot, is_deferred, is_checked;
    uint64_t deferred_result, last_flush;
    uint32_t pointer_mask;
    struct pointer pointers[MAX_WORDS];
    struct answers answers;
    struct stale *stales;
    hotcall_after *after;
    struct ecall *destroyer;
};

struct words {
    uint64_t *at;
    size_t n, capacity;
};

struct copy {
    struct copy *next;
    uint64_t bytes[];
};

/* Each call is an id and MAX_WORDS words, whose buffers are copies. */
enum { QUEUED_WORDS = 1 + MAX_WORDS };
struct queue {
    struct words calls;
    struct copy *copies;
};

/* One transition. Each call in its graph logs a tag, its words, and so its buffers' addresses. */
enum { DRAINED, STOPPED, N_STATES };
enum kind { QUEUED, OWN, ASKED, MADE, N_KINDS };
struct hotcall_trip {
    struct hotcall_graph graph; /* first, since the macros know a trip by it */
    struct hotcall_trip *next;
    struct hotcall_rules *rules;
    struct queue queue;
    struct words log, rooms;
    hotcall_list log_list, room_list, state_list;
    hotcall_value log_at, room_at;
    size_t rounds;            /* how often the node that is being added may run */
    const uint64_t *own;      /* the words of the caller's call, while its graph is being added */
    uint64_t state[N_STATES]; /* the enclave writes it */
    const struct ecall *own_ecall;
    unsigned n_makes, makes[MAX_MAKES]; /* the ids that it makes ahead */
    bool writes, is_hot;
};

struct hotcall_rules {
    struct hotcall_gate *gate;
    struct hotcall_rules *next;
    pthread_mutex_t lock;
    pthread_cond_t landed, alarm;
    _Atomic sgx_enclave_id_t eid;
    sgx_enclave_id_t closed;
    struct hotcall *ordinary, *hot;
    hotcall_ocall_bridge *hot_ocalls[HOTCALL_MAX_OCALLS];
    struct stale *last_stale;
    struct queue queue;
    size_t capacity;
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

/* Whether this thread is inside an ECall that passed the gate. */
extern __thread bool hotcall_is_inside;

/* rules.c. Running out of memory aborts, since calls that were answered may be lost by it. */
_Noreturn void hotcall_gate_abort(const char *why, unsigned id);
void *hotcall_gate_allocate(void *old, size_t size);
uint64_t *hotcall_words_add(struct words *words, size_t n);

/* life.c, without the lock. NULL if the gate serves another enclave. */
struct hotcall_rules *hotcall_gate_open(struct hotcall_gate *gate, sgx_enclave_id_t eid);

/* gate.c */
size_t hotcall_buffer_size(const struct ecall *ecall, const uint64_t *words, unsigned word);
bool hotcall_is_opaque(const struct ecall *ecall, const uint64_t *words);
void hotcall_depart(struct hotcall_rules *rules, struct hotcall_flight *flight, bool writes);
/* Whether no other writer overlapped it, so that its answers may be kept. */
bool hotcall_land(struct hotcall_rules *rules, const struct hotcall_flight *flight);
void hotcall_give(struct hotcall_visit *visit, const struct ecall *ecall, uint64_t result);

/* answers.c */
bool hotcall_answers_find(struct ecall *ecall, uint64_t *words);
void hotcall_answers_keep(struct ecall *ecall, const uint64_t *words);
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
void hotcall_trip_add_own(struct hotcall_trip *trip, const struct ecall *ecall,
                          const uint64_t *words);

/* trip.c */
struct record {
    struct ecall *ecall;
    enum kind kind;
    uint64_t *words;
};
struct hotcall_trip *hotcall_trip_take(struct hotcall_rules *rules);
/* Gives the call that failed, if one did. Afterwards the log holds those that succeeded. */
struct record hotcall_trip_run(struct hotcall_trip *trip, sgx_status_t *status);
bool hotcall_trip_read(const struct hotcall_trip *trip, size_t *at, struct record *record);
void hotcall_trip_give_back(struct hotcall_trip *trip);

/* ahead.c. Only the second needs the lock. */
bool hotcall_ahead_answer(struct hotcall_rules *rules, struct hotcall_visit *visit);
bool hotcall_ahead_wake(struct hotcall_rules *rules);

#endif
