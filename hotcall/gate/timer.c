/* The thread that flushes the queue at its deadline. It ends with the enclave. */
#include <time.h>

#include "../common/thread.h"
#include "gate.h"

enum { IDLE_TICKS = 100, LONGEST_NAP_US = 10000 };

/* In short naps, so that the enclave's end does not wait for a long deadline. */
static void sleep_unlocked(struct hotcall_rules *rules, uint64_t us)
{
    unlock(&rules->lock);
    for (uint64_t nap; us && rules->eid; us -= nap) {
        nap = us < LONGEST_NAP_US ? us : LONGEST_NAP_US;
        nanosleep(&(struct timespec){0, (long)nap * 1000}, NULL);
    }
    lock(&rules->lock);
}

/* It ticks while the queue is in use, since waking it for each call would cost a transition. */
static void *keep_deadlines(void *argument)
{
    struct hotcall_rules *rules = argument;
    lock(&rules->lock);
    for (unsigned idle = 0; rules->eid;) {
        uint64_t n_flushes = rules->n_flushes;
        bool was_waiting = rules->queue.calls.n;
        sleep_unlocked(rules, (rules->deadline_us + 1) / 2);
        if (was_waiting && n_flushes == rules->n_flushes) {
            hotcall_queue_flush(rules);
        }
        idle = n_flushes == rules->n_flushes && !rules->queue.calls.n ? idle + 1 : 0;
        rules->timer_sleeps = idle > IDLE_TICKS;
        while (rules->timer_sleeps && rules->eid) {
            unlock(&rules->lock);
            sem_wait(&rules->alarm);
            lock(&rules->lock);
            idle = 0;
        }
    }
    unlock(&rules->lock);
    return NULL;
}

bool hotcall_timer_start(struct hotcall_rules *rules)
{
    if (!rules->has_timer) {
        rules->has_timer = start_thread(&rules->timer, keep_deadlines, rules);
    } else if (rules->timer_sleeps) {
        rules->timer_sleeps = false;
        sem_post(&rules->alarm);
    }
    return rules->has_timer;
}

/* Inside an OCall the thread may be the caller, or wait for it. So it is left to end by itself,
 * and nothing is deferred again. */
void hotcall_timer_stop(struct hotcall_rules *rules)
{
    if (!rules->has_timer) {
        return;
    }
    sem_post(&rules->alarm);
    if (!hotcall_thread.is_inside) {
        unlock(&rules->lock);
        pthread_join(rules->timer, NULL);
        lock(&rules->lock);
        rules->has_timer = rules->timer_sleeps = false;
    } else {
        rules->capacity = 0;
    }
}
