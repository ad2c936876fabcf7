#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "worker.h"

#include <errno.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../common/thread.h"

enum {
    SENDER_PATIENCE_NS = 20000,
    WORKER_PATIENCE_NS = 2 * WORTHWHILE_GAP_NS,
    WORTHWHILE_REQUESTS = 16, /* fewer do not repay a waking */
    /* After a turn without a core of its own, a worker rests, and longer each time. */
    SHORTEST_REST_NS = 250000,
    LONGEST_REST_NS = 256000000,
    UNDISTURBED_NS = 20000000, /* several time slices: a turn this long had its core */
    UNDISTURBED_REQUESTS = UNDISTURBED_NS / WORTHWHILE_GAP_NS,
    LONGEST_DOZE_NS = 16000000,
    YIELDS = 200,
};

unsigned hotcall_forks;
static uint64_t pauses_per_ms;

uint64_t hotcall_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Sleeps while `*word` is `value`, for under a second, or with 0 for any time. */
static void sleep_on(atomic_int *word, int value, uint64_t ns)
{
    int before = errno;
    struct timespec limit = {0, (long)ns};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, ns ? &limit : NULL, NULL, 0);
    errno = before;
}

static void wake_on(atomic_int *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void hotcall_pause(unsigned *times)
{
    static atomic_int never;
    if (*times < YIELDS) {
        ++*times;
        sched_yield();
    } else {
        sleep_on(&never, 0, WORTHWHILE_GAP_NS);
    }
}

static bool change(struct worker *worker, int from, int to)
{
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

/* Keeps the worker off the calling thread's core. Linux likes to wake a thread where its waker
 * runs, above all in a virtual machine, and there the two could only take turns. */
static void avoid_this_core(struct worker *worker, pthread_t thread)
{
    cpu_set_t cores;
    int core = sched_getcpu(), avoided = worker->avoided;
    if (core == avoided || load(&worker->channel.dedicated) ||
        pthread_getaffinity_np(thread, sizeof cores, &cores)) {
        return;
    }
    if (avoided >= 0) {
        CPU_SET(avoided, &cores);
    }
    if (core >= 0 && CPU_ISSET(core, &cores) && CPU_COUNT(&cores) > 1) {
        CPU_CLR(core, &cores);
        worker->avoided = pthread_setaffinity_np(thread, sizeof cores, &cores) ? avoided : core;
    }
}

/* False if it is to stop. */
static bool await_work(struct worker *worker)
{
    change(worker, WORKER_WORKING, WORKER_ASLEEP);
    uint64_t doze = worker->is_wanted ? WORKER_PATIENCE_NS : 0;
    while (worker_is(worker, WORKER_ASLEEP)) {
        sleep_on(&worker->state, WORKER_ASLEEP, doze);
        if (doze && worker->is_wanted(worker, doze)) {
            change(worker, WORKER_ASLEEP, WORKER_WORKING);
        }
        doze = 2 * doze < LONGEST_DOZE_NS ? 2 * doze : LONGEST_DOZE_NS;
    }
    return !worker_is(worker, WORKER_STOPPING);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    for (uint64_t rest = 0; await_work(worker);) {
        uint64_t start = hotcall_now();
        store(&worker->channel.withdrawn, 0);
        uint64_t served = worker->serve(worker);
        if (served >= UNDISTURBED_REQUESTS && hotcall_now() - start > UNDISTURBED_NS) {
            rest = 0;
        }
        bool paid = served >= WORTHWHILE_REQUESTS && !load(&worker->channel.withdrawn);
        if (paid || load(&worker->channel.dedicated)) {
            rest /= 2;
            continue;
        }
        if (worker->is_wanted) { /* nobody tells it where its senders run, so it tries elsewhere */
            avoid_this_core(worker, pthread_self());
        }
        rest = rest < SHORTEST_REST_NS ? SHORTEST_REST_NS : 4 * rest;
        rest = rest < LONGEST_REST_NS ? rest : LONGEST_REST_NS;
        sleep_on(&worker->state, WORKER_WORKING, rest);
    }
    atomic_store(&worker->ended, true);
    return NULL;
}

static void count_fork(void)
{
    hotcall_forks++;
}

/* An enclave has no clock, so patience is counted in pauses, which take from 3 to 50 ns. */
static void set_up(void)
{
    enum { PAUSES = 256, TRIES = 4 };
    for (int attempt = 0; attempt < TRIES; attempt++) {
        uint64_t start = hotcall_now();
        for (int i = 0; i < PAUSES; i++) {
            __builtin_ia32_pause();
        }
        uint64_t rate = PAUSES * 1000000UL / (hotcall_now() - start + PAUSES);
        pauses_per_ms = rate > pauses_per_ms ? rate : pauses_per_ms;
    }
    pthread_atfork(NULL, NULL, count_fork);
}

bool hotcall_worker_start(struct worker *worker, bool dedicated)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    worker->forks = hotcall_forks;
    worker->avoided = -1;
    worker->patience = pauses_per_ms * WORKER_PATIENCE_NS / 1000000;
    worker->channel.patience = pauses_per_ms * SENDER_PATIENCE_NS / 1000000;
    worker->channel.dedicated = dedicated;
    worker->started = start_thread(&worker->thread, work, worker);
    return worker->started;
}

void hotcall_worker_wake(struct worker *worker)
{
    if (worker_is(worker, WORKER_ASLEEP) && worker_is_ours(worker) &&
        change(worker, WORKER_ASLEEP, WORKER_WORKING)) {
        avoid_this_core(worker, worker->thread);
        wake_on(&worker->state);
    }
}

void hotcall_worker_stop(struct worker *worker)
{
    if (!worker_is_ours(worker)) {
        return;
    }
    atomic_store(&worker->state, WORKER_STOPPING);
    store(&worker->channel.dedicated, 0);
    store(&worker->channel.open, 0);
    wake_on(&worker->state);
    for (unsigned times = 0; !worker->ended && !pthread_equal(worker->thread, pthread_self());) {
        hotcall_pause(&times);
        store(&worker->channel.open, 0); /* it may only just have opened */
    }
}

void hotcall_worker_join(struct worker *worker)
{
    if (worker_is_ours(worker)) {
        pthread_join(worker->thread, NULL);
    }
}
