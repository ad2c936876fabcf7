/* What the engine's files share. One lock guards a fold, and is held unless a comment says not. */
#ifndef FOLD_ENGINE_H
#define FOLD_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "cache.h"
#include "detour.h"
#include "fold.h"
#include "layout.h"

/* One ECall, with its arguments. */
struct call {
    int id;
    const struct fold_rule *rule;
    const struct edl_call *layout; /* NULL if the plan does not know it */
    const struct edl_field *fields;
    void *ms;
};

struct queued {
    struct queued *next;
    struct call call; /* its struct and buffers follow */
    sgx_status_t status;
    bool was_alone; /* made without a graph, and so without its getters */
};

struct queue {
    struct queued *first, *last;
    size_t n;
};

/* One transition: the queued calls, then perhaps the caller's own, then its getters. Trips are
 * pooled, not on the stack, since a program may jump out of an OCall. */
struct trip {
    struct trip *next;
    struct fold *fold;
    pthread_t thread;
    struct call call;
    fold_entry *entry; /* NULL for a flush */
    bool is_nested, has_key, is_hot, was_refused;
    struct bytes key;
    struct queue queue;
    size_t n_left; /* the last queued calls, which found no TCS */
    uint64_t departed;
    /* Which call runs, counted from 0, with its own call's getters as the last. The enclave writes
     * it. */
    int64_t stage;
    struct bytes made_ocall;       /* by stage */
    struct bytes columns;          /* the queued calls' results, ids and arguments */
    struct bytes fetches, answers; /* as in prefetch.h */
    uint64_t result, n_elements;
    struct hotcall_graph graph;
};

struct fold {
    struct fold *next; /* for ocalls.c */
    struct fold_setup setup;
    const struct edl_layout *layout;
    struct hotcall *runtimes[2]; /* by route */
    pthread_mutex_t lock;
    pthread_cond_t landed, alarm;
    bool stopped, has_timer, is_urgent;
    uint64_t clock, queued_at;
    _Atomic uint64_t borrowed_until; /* a thread of ours may still hold a TCS */
    atomic_bool is_worker_dismissed;
    size_t n_unknown; /* calls in flight */
    struct queue queue;
    struct trip *carrier; /* the one whose queued calls have yet to finish */
    struct trip *in_flight, *spare;
    bool *refused; /* by ECall: the enclave's runtime will not make it */
    struct bytes key, value;
    struct cache caches[];
};

enum { NOT_STARTED = -1 };

static inline int64_t trip_stage(const struct trip *trip)
{
    return __atomic_load_n(&trip->stage, __ATOMIC_ACQUIRE);
}

static inline bool trip_is_graph(const struct trip *trip)
{
    return trip->queue.n || trip->fetches.size;
}

static inline bool is_lost(sgx_status_t status)
{
    return status == SGX_ERROR_ENCLAVE_LOST || status == SGX_ERROR_INVALID_ENCLAVE_ID;
}

static inline bool is_fatal(sgx_status_t status)
{
    return is_lost(status) || status == SGX_ERROR_ENCLAVE_CRASHED;
}

/* fold.c. Locking fails only in a signal handler that interrupted the engine. */
bool fold_lock(struct fold *fold);
void fold_unlock(struct fold *fold);
bool fold_fits(const struct fold *fold, const struct call *call);
bool fold_is_on(const struct fold *fold, uint64_t owner);
void fold_fail(struct fold *fold, uint64_t owner, enum fold_failure kind, int id, int64_t detail);

/* call.c needs no lock. */
struct call call_of(const struct fold *fold, int id, void *ms);
int64_t call_number(const struct call *call, uint64_t column);
void call_set_result(const struct call *call, uint64_t result);
bool call_is_opaque(const struct fold *fold, const struct call *call);
size_t call_words(const struct call *call, uint64_t words[HOTCALL_MAX_ARGUMENTS]);
bool call_key(const struct call *call, struct bytes *key);
bool call_save_outputs(const struct call *call, struct bytes *value);
void call_restore_outputs(const struct call *call, const unsigned char *value);
struct queued *call_copy(const struct call *call);

/* answers.c */
bool answers_give(struct fold *fold, const struct trip *trip);
void answers_suspend(struct fold *fold, const struct call *call, int change);
void answers_invalidate(struct fold *fold, const struct call *call, bool has_result);
void answers_outdate(struct fold *fold, const struct call *call);
void answers_clear(struct fold *fold);
void answers_check(struct fold *fold, const struct trip *trip, const struct call *call,
                   const struct bytes *key, bool made_ocall);
void answers_store(struct fold *fold, const struct trip *trip, const struct call *call,
                   const struct bytes *key, uint64_t owner);
/* All that follows a call's run. `key` is NULL if it may not be stored. */
void answers_settle(struct fold *fold, const struct trip *trip, const struct call *call,
                    const struct bytes *key, sgx_status_t status, bool made_ocall);

/* queue.c. Whatever waits gives up the lock meanwhile. */
bool queue_add(struct fold *fold, const struct call *call);
void queue_await_carrier(struct fold *fold);
void queue_await_nested(struct fold *fold);
void queue_land(struct fold *fold, struct trip *trip);
sgx_status_t queue_flush(struct fold *fold);
void queue_discard(struct queue *queue);
void queue_turn_off(struct fold *fold, const struct queue *queue, enum fold_failure kind);

/* timer.c */
uint64_t timer_now(void);
void timer_wait(struct fold *fold, pthread_cond_t *condition, uint64_t until);
bool timer_start(struct fold *fold);

/* trip.c */
struct trip *trip_take(struct fold *fold);
void trip_give_back(struct fold *fold, struct trip *trip);
sgx_status_t trip_make(struct fold *fold, struct trip *trip);
void trip_free(struct trip *trip);

/* travel.c, without the lock */
sgx_status_t travel(struct fold *fold, struct trip *trip);

/* entry.c. The runtime passes on the fold as if it were an enclave's id. */
sgx_status_t entry_for_runtime(sgx_enclave_id_t fold, void *request);
sgx_status_t entry_plain(struct fold *fold, const struct call *call, fold_entry *entry);
sgx_status_t entry_send(struct trip *trip);
sgx_status_t entry_detour(struct detour *detour);
void entry_borrowed(struct fold *fold);

/* ocalls.c */
struct presence {
    struct trip *trip; /* that this thread is making; none on a worker, or in a bundle */
    bool is_nested, has_entered;
    struct detour *detour; /* while it offers that trip to the worker */
};
extern __thread struct presence presence;
/* Without the lock. The first gives `fold->setup` a table that leads through the engine. */
bool ocalls_watch(struct fold *fold);
void ocalls_unwatch(struct fold *fold);

#endif
