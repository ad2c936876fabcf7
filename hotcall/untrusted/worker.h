/* A worker is a thread that polls a channel while requests are frequent, and sleeps otherwise. A
 * dedicated worker polls all the time. */
#ifndef HOTCALL_WORKER_H
#define HOTCALL_WORKER_H

#include <pthread.h>
#include <stdatomic.h>

#include "../common/channel.h"
#include "pause.h"

enum { WORKER_WORKING, WORKER_ASLEEP, WORKER_STOPPING };

/* A channel's `withdrawn` has this value if the worker should stay out of the enclave for now. */
enum { WORKER_DISMISSED = 2 };

/* Requests that come further apart than this are not worth a core. */
enum { WORTHWHILE_GAP_NS = 50000 };

struct worker {
    struct hotcall_channel channel;
    _Alignas(128) atomic_int state;
    atomic_bool started, ended;
    unsigned forks;    /* hotcall_forks when the thread was started */
    uint64_t patience; /* how many empty polls the worker makes before its turn ends */
    pthread_t thread;
    atomic_int avoided_core; /* the core that was taken out of the thread's affinity, or -1 */
    /* Polls the channel until it is idle, and returns how many requests it answered. */
    uint64_t (*serve)(struct worker *worker);
    /* Returns whether senders have needed the worker in the last `ns`. This is set only if the
     * senders cannot wake the worker, which must then check for itself. */
    bool (*is_wanted)(struct worker *worker, uint64_t ns);
};

/* Goes up by 1 in each forked child, which inherits a worker's channel but not its thread. */
extern unsigned hotcall_forks;

/* Starts the worker's thread, or returns false. `serve` and `is_wanted` must be filled in, and
 * every other member must be zero. */
bool hotcall_worker_start(struct worker *worker, bool dedicated);
/* Tells the worker to stop, and waits until its work has ended, unless the worker itself is the
 * caller. Any thread may call this, any number of times. */
void hotcall_worker_stop(struct worker *worker);
/* Joins the worker's thread. Call it exactly once, after hotcall_worker_stop(). */
void hotcall_worker_join(struct worker *worker);
void hotcall_worker_wake(struct worker *worker);

/* Returns whether the worker's thread was started in this process, and not before a fork. */
static inline bool worker_is_ours(const struct worker *worker)
{
    return worker->started && worker->forks == hotcall_forks;
}

static inline bool worker_is(const struct worker *worker, int state)
{
    return atomic_load_explicit(&worker->state, memory_order_relaxed) == state;
}

#endif
