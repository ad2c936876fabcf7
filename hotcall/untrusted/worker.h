/* A thread that polls a channel while that pays, and sleeps otherwise. */
#ifndef HOTCALL_WORKER_H
#define HOTCALL_WORKER_H

#include <pthread.h>
#include <stdatomic.h>

#include "../common/channel.h"
#include "pause.h"

enum { WORKER_WORKING, WORKER_ASLEEP, WORKER_STOPPING };

/* Requests that come further apart than this are not worth a core. */
enum { WORTHWHILE_GAP_NS = 50000 };

struct worker {
    struct hotcall_channel channel;
    _Alignas(128) atomic_int state;
    atomic_bool started, ended;
    unsigned forks;    /* a child has the channel, but not the thread */
    uint64_t patience; /* empty polls before it sleeps */
    pthread_t thread;
    atomic_int avoided; /* the core that was taken out of its affinity, or -1 */
    /* Polls until idle. Returns the number of requests. */
    uint64_t (*serve)(struct worker *worker);
    /* For senders that cannot wake it: whether they have wanted it, in the last `ns`. */
    bool (*is_wanted)(struct worker *worker, uint64_t ns);
};

extern unsigned hotcall_forks;

/* Every other member must be zero, but for the two functions. */
bool hotcall_worker_start(struct worker *worker, bool dedicated);
/* Returns once the thread's work has ended, unless it is the caller. Any thread may call it, often.
 */
void hotcall_worker_stop(struct worker *worker);
/* Once, after that. */
void hotcall_worker_join(struct worker *worker);
void hotcall_worker_wake(struct worker *worker);

/* Whether the thread was started in this process. */
static inline bool worker_is_ours(const struct worker *worker)
{
    return worker->started && worker->forks == hotcall_forks;
}

static inline bool worker_is(const struct worker *worker, int state)
{
    return atomic_load_explicit(&worker->state, memory_order_relaxed) == state;
}

uint64_t hotcall_now(void);

#endif
