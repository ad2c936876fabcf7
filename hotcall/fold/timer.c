/* Flushes the queue at its deadline. The thread ends whenever it finds the queue empty: an idle
 * program then spends nothing on it, and gets back any TCS that the uRTS has bound to it. */
#include <time.h>

#include "../common/thread.h"
#include "engine.h"

#define SECOND UINT64_C(1000000000)
#define RETRY_NS UINT64_C(1000000)

uint64_t timer_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

/* An ECall is no cancellation point. */
void timer_wait(struct fold *fold, pthread_cond_t *condition, uint64_t until)
{
    struct timespec time = {(time_t)(until / SECOND), (long)(until % SECOND)};
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    pthread_cond_timedwait(condition, &fold->lock, &time);
    pthread_setcancelstate(before, NULL);
}

static void *watch(void *argument)
{
    struct fold *fold = argument;
    uint64_t deadline = fold->setup.deadlines ? 1000 * fold->setup.plan->deadline_us : 0;
    fold_lock(fold);
    while (fold->queue.n && !fold->stopped && (deadline || fold->is_urgent)) {
        if (!fold->is_urgent && timer_now() < fold->queued_at + deadline) {
            timer_wait(fold, &fold->alarm, fold->queued_at + deadline);
            continue;
        }
        fold->is_urgent = false;
        fold->borrowed_until = 0; /* others wait for this flush, so it must not wait for a TCS */
        if (queue_flush(fold) == SGX_SUCCESS) {
            entry_borrowed(fold);
        } else {
            timer_wait(fold, &fold->alarm, timer_now() + RETRY_NS);
        }
    }
    fold->has_timer = fold->is_urgent = false;
    pthread_cond_broadcast(&fold->landed);
    fold_unlock(fold);
    return NULL;
}

bool timer_start(struct fold *fold)
{
    if (!fold->has_timer) {
        pthread_t thread;
        fold->has_timer = start_thread(&thread, watch, fold) && !pthread_detach(thread);
    }
    return fold->has_timer;
}
