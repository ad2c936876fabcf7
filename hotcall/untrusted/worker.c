/* A worker's thread, and its policy of when to poll.
 *
 * The worker alternates between sleep and "turns", in each of which it polls until the channel is
 * idle. A turn is wasted if it answered few requests, or if a sender gave up on it while it had no
 * core to itself. After a wasted turn the worker rests, and ignores attempts to wake it. The rest
 * grows fourfold with each wasted turn, and halves with each good one.
 *
 * On a machine that is only sometimes busy, a few wasted turns in a row are bad luck, and a long
 * rest would miss many bursts. So the requests of good turns earn credit, which pays for later
 * wasted turns, and the rest grows only once the credit is spent.
 *
 * A dedicated worker has a core to itself, so each of its turns follows the last at once. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "worker.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "../common/thread.h"

enum {
    SENDER_PATIENCE_NS = 20000,
    WORKER_PATIENCE_NS = 2 * WORTHWHILE_GAP_NS,
    /* A dedicated worker leaves the enclave for a moment when it has been idle for this long, so
     * that it keeps nobody from destroying the enclave or from taking its TCS. */
    DEDICATED_PATIENCE_NS = 2000000,
    WORTHWHILE_REQUESTS = 16, /* a turn with fewer is not worth waking the worker for */
    /* These bound the rest after a wasted turn. */
    SHORTEST_REST_NS = 250000,
    LONGEST_REST_NS = 256000000,
    /* Credit is counted in requests. This many save about the time that a wasted turn takes. */
    PRICE_OF_WASTED_TURN = 64,
    MOST_CREDIT = 16 * PRICE_OF_WASTED_TURN,
    /* A busy turn that lasts this long, several time slices, shows that the worker had its own
     * core. */
    UNDISTURBED_NS = 20000000,
    UNDISTURBED_REQUESTS = UNDISTURBED_NS / WORTHWHILE_GAP_NS,
    LONGEST_CHECK_INTERVAL_NS = 16000000,
    YIELDS = 200,
};

unsigned hotcall_forks;
static uint64_t pauses_per_ms;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t hotcall_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* This makes the system call itself, so as not to touch errno. In the handler of a crash, Intel's
 * simulation gives errno an address in the enclave that may not be mapped. */
void hotcall_sleep_on(atomic_int *word, int value, uint64_t ns)
{
    struct timespec limit = {0, (long)ns};
    long number = SYS_futex;
    register const struct timespec *fourth __asm__("r10") = ns ? &limit : NULL;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(word), "S"((long)FUTEX_WAIT_PRIVATE), "d"((long)value), "r"(fourth)
                     : "rcx", "r11", "memory");
}

void hotcall_wake_on(atomic_int *word)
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
        hotcall_sleep_on(&never, 0, WORTHWHILE_GAP_NS);
    }
}

static bool change_state(struct worker *worker, int from, int to)
{
    return atomic_compare_exchange_strong(&worker->state, &from, to);
}

/* Keeps the worker off the calling thread's core. Linux tends to wake a thread on its waker's core,
 * above all in a virtual machine, and there the two threads could only run alternately. */
static void avoid_this_core(struct worker *worker, pthread_t thread)
{
    cpu_set_t cores;
    int core = sched_getcpu(), avoided_core = worker->avoided_core;
    if (core == avoided_core || load(&worker->channel.dedicated) ||
        pthread_getaffinity_np(thread, sizeof cores, &cores)) {
        return;
    }
    if (avoided_core >= 0) {
        CPU_SET(avoided_core, &cores);
    }
    if (core >= 0 && CPU_ISSET(core, &cores) && CPU_COUNT(&cores) > 1) {
        CPU_CLR(core, &cores);
        worker->avoided_core =
            pthread_setaffinity_np(thread, sizeof cores, &cores) ? avoided_core : core;
    }
}

/* Sleeps until there is work, and returns false if the worker is to stop instead. A worker that its
 * senders cannot wake checks for work by itself, at doubling intervals. */
static bool await_work(struct worker *worker)
{
    change_state(worker, WORKER_WORKING, WORKER_ASLEEP);
    uint64_t check_interval = worker->is_wanted ? WORKER_PATIENCE_NS : 0;
    while (worker_is(worker, WORKER_ASLEEP)) {
        hotcall_sleep_on(&worker->state, WORKER_ASLEEP, check_interval);
        if (check_interval && worker->is_wanted(worker, check_interval)) {
            change_state(worker, WORKER_ASLEEP, WORKER_WORKING);
        }
        check_interval = 2 * check_interval < LONGEST_CHECK_INTERVAL_NS ? 2 * check_interval
                                                                        : LONGEST_CHECK_INTERVAL_NS;
    }
    return !worker_is(worker, WORKER_STOPPING);
}

/* Sleeps only before the first request, and when the worker has been dismissed or its ECall has
 * failed. The next request then wakes it. */
static void work_on_own_core(struct worker *worker)
{
    while (await_work(worker)) {
        store(&worker->channel.withdrawn, 0);
        while (!load(&worker->channel.withdrawn) && !worker_is(worker, WORKER_STOPPING)) {
            worker->serve(worker);
        }
    }
}

enum turn { TURN_WASTED, TURN_GOOD, TURN_INTERRUPTED, TURN_UNDISTURBED };

/* A sender may give up on a worker that has its own core, since even an idle machine stops a thread
 * for some tens of microseconds now and then. Such a turn was only interrupted. */
static enum turn take_turn(struct worker *worker, uint64_t *credit)
{
    uint64_t start = hotcall_now(), start_on_core = read_clock(CLOCK_THREAD_CPUTIME_ID);
    store(&worker->channel.withdrawn, 0);
    uint64_t served = worker->serve(worker), length = hotcall_now() - start;
    uint64_t withdrawn = load(&worker->channel.withdrawn);
    if (served < WORTHWHILE_REQUESTS || withdrawn == WORKER_DISMISSED) {
        return TURN_WASTED;
    }
    if (withdrawn) {
        uint64_t on_core = read_clock(CLOCK_THREAD_CPUTIME_ID) - start_on_core;
        return on_core > length - length / 4 ? TURN_INTERRUPTED : TURN_WASTED;
    }
    *credit = *credit + served < MOST_CREDIT ? *credit + served : MOST_CREDIT;
    return served >= UNDISTURBED_REQUESTS && length > UNDISTURBED_NS ? TURN_UNDISTURBED : TURN_GOOD;
}

static void work_while_worthwhile(struct worker *worker)
{
    for (uint64_t rest = 0, credit = 0; await_work(worker);) {
        enum turn turn;
        while ((turn = take_turn(worker, &credit)) == TURN_INTERRUPTED &&
               !worker_is(worker, WORKER_STOPPING)) {
            rest /= 2;
        }
        if (turn != TURN_WASTED) {
            rest = turn == TURN_UNDISTURBED ? 0 : rest / 2;
            continue;
        }
        /* This worker is never told which core its senders run on, so it just tries another. */
        if (worker->is_wanted) {
            avoid_this_core(worker, pthread_self());
        }
        bool is_paid = credit >= PRICE_OF_WASTED_TURN;
        credit -= is_paid ? PRICE_OF_WASTED_TURN : 0;
        rest = rest < SHORTEST_REST_NS ? SHORTEST_REST_NS : rest * (is_paid ? 1 : 4);
        rest = rest < LONGEST_REST_NS ? rest : LONGEST_REST_NS;
        hotcall_sleep_on(&worker->state, WORKER_WORKING, rest);
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    if (load(&worker->channel.dedicated)) {
        work_on_own_core(worker);
    } else {
        work_while_worthwhile(worker);
    }
    atomic_store(&worker->ended, true);
    return NULL;
}

static void count_fork(void)
{
    hotcall_forks++;
}

/* Measures how fast the PAUSE instruction is, and registers the fork handler. An enclave has no
 * clock, so waiting times are counted in pauses, which take from 3 to 50 ns. */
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
    worker->avoided_core = -1;
    uint64_t patience_ns = dedicated ? DEDICATED_PATIENCE_NS : WORKER_PATIENCE_NS;
    worker->patience = pauses_per_ms * patience_ns / 1000000;
    worker->channel.patience = pauses_per_ms * SENDER_PATIENCE_NS / 1000000;
    worker->channel.dedicated = dedicated;
    worker->started = start_thread(&worker->thread, work, worker);
    return worker->started;
}

void hotcall_worker_wake(struct worker *worker)
{
    if (worker_is(worker, WORKER_ASLEEP) && worker_is_ours(worker) &&
        change_state(worker, WORKER_ASLEEP, WORKER_WORKING)) {
        avoid_this_core(worker, worker->thread);
        hotcall_wake_on(&worker->state);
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
    hotcall_wake_on(&worker->state);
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
