/* The state of an engine and of each thread, and the functions that the engine's files share.
 *
 * Each engine has one lock. Every function in this folder expects its caller to hold that lock,
 * unless a comment says otherwise. A function that waits or enters the enclave drops the lock
 * meanwhile, so other threads may have changed any field by the time that it returns.
 *
 * A field called `owner` names the suggestion that a cache entry, a queued call or a graph counts
 * towards. Its value is an index into the audit's tallies. */
#ifndef ENGINE_STATE_H
#define ENGINE_STATE_H

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "allocator.h"
#include "ecall.h"
#include "engine.h"
#include "lock.h"

enum engine_stage {
    STAGE_FREE,       /* the engine has no enclave, and may be reused */
    STAGE_ANNOUNCED,  /* the enclave exists, but has had no ECall yet */
    STAGE_LEFT_ALONE, /* the enclave's ECalls go straight to the uRTS */
    STAGE_OPEN,       /* the rules are loaded, and apply to each ECall */
    STAGE_CLOSED,     /* the enclave has ended; the engine's last user will free its memory */
};

/* The queue keeps each deferred call as a row of words: the ECall's id, the address of the block
 * with the copies of its input buffers, and then the call's own words. */
enum { ROW_ID, ROW_COPIES, ROW_WORDS };
struct queue {
    struct words rows;
    size_t n_calls;
    uint64_t kinds; /* the set of ECalls in the queue, by their queue_bit */
    unsigned owner; /* the suggestion of the newest call, to which a flush is charged */
};

/* A transition that is under way: a thread has entered the enclave and not yet returned. The struct
 * is not on the thread's stack, because a program may longjmp out of an OCall and leave it in the
 * engine's list. */
struct transition {
    struct transition *next;
    struct transition *outer; /* the transition in whose OCall the thread began this one */
    struct engine *engine;
    struct batch *batch; /* NULL unless the transition runs a graph */
    facts changes;       /* the facts that the transition's calls may make untrue */
    facts suspends;      /* the caches that must not answer until the transition ends */
    /* These facts may have been changed by calls that overlapped this transition. What it learned
     * about them, such as a getter's answer, may be stale already and must not be stored. */
    facts changed_by_others;
    size_t n_others;              /* how many transitions were under way when this one began */
    struct host_mailbox *mailbox; /* NULL unless the transition's OCalls may be folded */
    int host_errno; /* the program's errno, which the transition's OCalls read and write */
    bool allows_deferral, is_nested, is_in_ocall, made_ocall;
    bool is_announced; /* counted in the word that forked processes share (host/sharing.c) */
};

/* The thread that runs posted OCalls if no exit does (ocalls/watchdog.c). */
struct watchdog {
    pthread_t thread;
    atomic_int alarms; /* the thread sleeps until this changes, or until its next tick */
    atomic_bool is_running, is_urgent;
    bool is_parked, was_needed;
};

/* An engine is never freed, but is reused for one enclave after another. So a thread may look an
 * engine up without any lock, provided that it checks `eid` again once it holds the engine's
 * lock. */
struct engine {
    struct engine *next;
    struct lock lock;
    _Atomic sgx_enclave_id_t eid;
    _Atomic enum engine_stage stage;
    uint64_t generation; /* how many enclaves the engine has finished with */
    bool is_locked_for_fork;
    struct post_queue *posts; /* NULL until some enclave's OCalls are folded */
    struct host_mailbox *spare_mailboxes;

    /* engine_free() zeroes every field from here on. The fields that a cache hit reads come first,
     * so that they share few cache lines. */
    unsigned n_users;     /* threads that are using the engine, whether or not they hold the lock */
    struct ecall *ecalls; /* indexed by id; an extra last element stands for any unknown call */
    size_t n_ecalls;
    int64_t n_calls; /* the program's ECalls so far, without those nested in an OCall */
    struct account *accounts;
    struct audit audit;
    facts suspended; /* the facts that cannot be relied on until some transition has ended */
    size_t n_inside; /* the transitions under way, without those nested in an OCall */
    /* A call has found a free TCS while this many others were inside. With more inside, a real call
     * might fail for lack of a TCS, so no call is answered from a cache or deferred. */
    size_t max_safe_inside;
    bool is_shared; /* a forked process may still have the same enclave */
    atomic_bool wants_workers;

    bool is_alive; /* the last call to return succeeded */
    bool is_retired, has_timer;
    bool has_mailboxes, has_posts, has_answers; /* what the rules say of the OCalls */
    size_t n_blocking_deferral; /* transitions under way during which no call may be deferred */
    struct queue queue;
    size_t capacity; /* the most calls that the queue may hold */
    uint64_t deadline_us;
    uint64_t queued_at;     /* when the oldest call was queued, in nanoseconds */
    struct batch *flushing; /* the batch that took the queued calls and may still be running them */
    struct transition *transitions, *spare_transitions;
    struct transition *hot_transition; /* the transition that is using the worker, if any */
    struct batch *spare_batches;
    struct ecall **deferred; /* the ECalls that may be deferred, indexed by queue_bit */
    uint64_t heap_epoch;     /* incremented whenever the enclave's free heap may have shrunk */
    uint64_t origins_epoch;  /* incremented to discard the origins of all handles at once */
    uint64_t *latest;        /* the latest value of each watched parameter, indexed by its slot */
    uint64_t size_slots;     /* the slots of `latest` that some graph uses as an output's size */
    uint64_t graphs_version; /* incremented to have every compiled graph built again */
    struct sharing *sharing; /* NULL until the first fork */
    uint64_t sharing_seen;   /* the shared word, as this process last read or wrote it */
    struct builder *builder; /* builds graphs, and holds the table of compiled ones */
    struct past_loop *past_loops;
    struct allocator allocator;

    sgx_enclave_id_t urts_eid; /* a copy of `eid` that calls under way can use after a close */
    struct enclave_file file;
    struct engine_setup setup;
    const struct urts_ocall_table *table; /* the program's OCall table, wrapped by ocalls_wrap() */
    uint8_t *ocall_flags;
    size_t n_ocalls;
    struct ocall *ocalls;         /* indexed by id */
    struct post_rule *post_rules; /* likewise; the enclave reads these */
    struct questions *questions;  /* what is known of the OCalls that come next, or NULL */
    size_t n_mailboxes;           /* how many transitions have one */
    struct lock draining;         /* its holder runs the posted OCalls */
    struct watchdog watchdog;
    struct tally_counts own_tally; /* the only tally, if the front end supplies none */
    struct hotcall *runtime; /* submits graphs by ordinary ECalls; NULL without hotcall_enter */
    struct hotcall *_Atomic workers; /* a second runtime, which owns the worker threads */
    bool has_hot_ecalls;
    atomic_bool has_hot_ocalls;
    _Atomic unsigned n_worker_threads;
    atomic_bool is_worker_dismissed; /* the worker was stopped to free its TCS for the program */
    _Atomic uint64_t borrowed_until; /* until this time, a thread of the engine may hold a TCS */
};

enum {
    OCALL_SDK_SYNC = 1, /* the SDK's own OCall, which only makes threads sleep or wake */
    OCALL_HOT = 2,
};

/* The engine's state for one thread. Only that thread and its signal handlers use it, so it needs
 * no lock. */
struct thread {
    struct transition *transition; /* the innermost transition that the thread is in */
    struct loops *loops;           /* the thread's loops for which graphs run ahead */
    struct engine *serving;        /* the engine whose ECall worker this thread is, if any */
    struct detour *detour;         /* set while the thread offers a request to the worker */
    /* The thread is inside this many stray OCalls. An OCall is stray if it arrives on a thread that
     * did not enter the enclave through the engine, such as a switchless worker. One that is
     * posted, held or answered ahead counts too, since it runs apart from its own exit. */
    unsigned n_stray_ocalls;
    int host_errno;    /* the errno that the program will see when the engine returns */
    bool is_busy;      /* the thread is using `loops`, so a signal handler must not */
    bool drops_rounds; /* a round was not gathered, so no later one of its loop may be */
    bool uses_workers; /* the thread is counted among those that keep the workers running */
    bool is_timer;     /* this is the thread that flushes the queue at its deadline */
    bool has_sought_crash_stack;     /* crashes_prepare_thread() has run */
    struct crash_stack *crash_stack; /* what it mapped, if the thread had no signal stack */
    size_t answer_number;            /* as engine_answer_number() says */
};

/* Returns the calling thread's state, from host/threads.c. A __thread variable would be overwritten
 * under Intel's simulation, as host_thread.h explains. */
__attribute__((const)) struct thread *thread_state(void);
#define this_thread (*thread_state())

/* Returns this thread's innermost transition into the engine's enclave, or NULL if it has none. */
INLINE struct transition *own_transition(const struct engine *engine)
{
    struct transition *transition = this_thread.transition;
    while (transition && transition->engine != engine) {
        transition = transition->outer;
    }
    return transition;
}

/* Increments a counter, but spares the atomic instruction if the front end does not count. */
INLINE void count(const struct engine *engine, _Atomic uint64_t *counter)
{
    if (engine->audit.totals) {
        atomic_fetch_add_explicit(counter, 1, memory_order_relaxed);
    }
}

#define COUNT_TOTAL(engine, name)                                                                  \
    ((engine)->audit.totals ? count(engine, &(engine)->audit.totals->name) : (void)0)

INLINE struct tally_counts *tally_of(const struct engine *engine, unsigned owner)
{
    return &engine->audit.tallies[owner];
}

/* Returns false once the suggestion has failed, in this process or any that shares the tallies. */
INLINE bool is_on(const struct engine *engine, unsigned owner)
{
    return !atomic_load_explicit(&tally_of(engine, owner)->failure, memory_order_relaxed);
}

/* Returns whether the enclave is gone through no fault of the call, as after a loss of power. */
static inline bool is_lost(sgx_status_t status)
{
    return status == SGX_ERROR_ENCLAVE_LOST || status == SGX_ERROR_INVALID_ENCLAVE_ID;
}

/* Returns whether the status means that the enclave will never run another call. */
static inline bool is_fatal(sgx_status_t status)
{
    return is_lost(status) || status == SGX_ERROR_ENCLAVE_CRASHED ||
           status == SGX_ERROR_STACK_OVERRUN;
}

/* ---- rules.c ---- */

/* Has the front end state its rules, and builds the engine's tables from them. Returns false if
 * memory runs out. The caller holds only the registry's lock, as the engine is not open yet. */
bool rules_load(struct engine *engine);
/* Returns the index of the tally for a suggestion's id. An unknown id gets the last tally. */
unsigned owner_of(const struct engine *engine, uint64_t suggestion);

/* ---- lifecycle.c ---- */

/* The list of all engines only grows, and only at its head, so it may be read without a lock. */
extern struct engine *_Atomic engines;
/* Returns the enclave's engine, or NULL. It takes no lock, so the answer may be out of date. */
struct engine *engine_find(sgx_enclave_id_t eid);
/* Takes the engine's lock and counts the thread as a user, which keeps the engine's memory valid
 * even while the lock is dropped. Returns false if the engine is not open for `eid`, or if the
 * caller is a signal handler that interrupted the lock's holder. engine_release() undoes it. */
bool engine_acquire(struct engine *engine, sgx_enclave_id_t eid);
/* Ends a closed engine's workers, frees its memory, and makes it available for another enclave. */
void engine_free(struct engine *engine);
/* Flushes the queue, and retries for up to two seconds if no TCS is free. It does nothing on a
 * thread that is inside this enclave already, since no graph can enter from an OCall. */
void engine_drain(struct engine *engine);
/* The registry's lock guards the opening of engines and the starting and ending of workers. Take it
 * before any engine's lock. Its holder has signals blocked and cannot be cancelled. */
void registry_lock(void);
void registry_unlock(void);
void registry_unlock_in_child(void);

/* Undoes engine_acquire(). The last user of a closed engine frees its memory. */
INLINE void engine_release(struct engine *engine)
{
    if (!--engine->n_users && engine->stage == STAGE_CLOSED) {
        engine_free(engine);
    }
    unlock(&engine->lock);
}

/* ---- transition.c ---- */

/* Registers a transition that this thread is about to make. Returns NULL if memory has run out. */
struct transition *transition_begin(struct engine *engine, facts changes, facts suspends,
                                    bool allows_deferral);
/* Unregisters a transition, and returns the facts that other calls may have changed while it ran.
 * If `status` is a failure, it empties every cache and returns ALL_FACTS. */
facts transition_end(struct transition *transition, sgx_status_t status);
/* Tells every transition under way that these facts are changing behind its back. */
void transitions_note_changes(struct engine *engine, facts changes);
/* Recomputes `suspended`, `n_inside` and `n_blocking_deferral` from the list of transitions. */
void transitions_recount(struct engine *engine);
/* Drops every cached answer and origin, and keeps the transitions under way from storing any. */
void engine_invalidate_all(struct engine *engine);
/* Turns a suggestion off because ECall `id` broke its assumption, and empties every cache. Only a
 * suggestion's first failure is recorded. */
void engine_fail(struct engine *engine, unsigned owner, enum failure kind, unsigned id,
                 int64_t detail);

#endif
