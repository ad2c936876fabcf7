/* Mutexes and condition variables. A thread sleeps and is woken by OCall, as with the SDK. */
#include <errno.h>
#include <stdbool.h>

#include "sgx_error.h"
#include "sgx_thread.h"

sgx_status_t sgx_thread_wait_untrusted_event_ocall(int *result, const void *self);
sgx_status_t sgx_thread_set_untrusted_event_ocall(int *result, const void *waiter);

/* A waiting thread's node in a queue. It lies on that thread's stack. */
struct sim_waiter {
    sgx_thread_t thread;
    struct sim_waiter *next;
    _Atomic bool woken;
};

static void enqueue(struct sim_waiter **queue, struct sim_waiter *waiter)
{
    while (*queue) {
        queue = &(*queue)->next;
    }
    *queue = waiter;
}

static void sleep_until_woken(struct sim_waiter *waiter)
{
    while (!waiter->woken) {
        sgx_thread_wait_untrusted_event_ocall(NULL, (const void *)waiter->thread);
    }
}

/* Wakes the queue's first waiter, and returns whether there was one. The caller holds `lock`, which
 * guards the queue, and this function releases it. */
static bool wake_first(struct sim_waiter **queue, sgx_spinlock_t *lock)
{
    struct sim_waiter *first = *queue;
    if (first) {
        *queue = first->next;
    }
    sgx_spin_unlock(lock);
    if (first) {
        sgx_thread_t thread = first->thread;
        first->woken = true; /* from here on, `first` may be gone */
        sgx_thread_set_untrusted_event_ocall(NULL, (const void *)thread);
    }
    return first;
}

/* Takes the mutex if this thread can have it now. The caller holds the mutex's spinlock. */
static bool take(sgx_thread_mutex_t *mutex)
{
    if (mutex->depth && !(mutex->recursive && mutex->owner == sgx_thread_self())) {
        return false;
    }
    mutex->owner = sgx_thread_self();
    mutex->depth++;
    return true;
}

int sgx_thread_mutex_init(sgx_thread_mutex_t *mutex, const sgx_thread_mutexattr_t *unused)
{
    (void)unused;
    *mutex = (sgx_thread_mutex_t)SGX_THREAD_MUTEX_INITIALIZER;
    return 0;
}

int sgx_thread_mutex_destroy(sgx_thread_mutex_t *mutex)
{
    return mutex->depth ? EBUSY : 0;
}

int sgx_thread_mutex_lock(sgx_thread_mutex_t *mutex)
{
    sgx_spin_lock(&mutex->lock);
    while (!take(mutex)) {
        struct sim_waiter self = {.thread = sgx_thread_self()};
        enqueue(&mutex->waiters, &self);
        sgx_spin_unlock(&mutex->lock);
        sleep_until_woken(&self);
        sgx_spin_lock(&mutex->lock);
    }
    sgx_spin_unlock(&mutex->lock);
    return 0;
}

int sgx_thread_mutex_trylock(sgx_thread_mutex_t *mutex)
{
    sgx_spin_lock(&mutex->lock);
    bool taken = take(mutex);
    sgx_spin_unlock(&mutex->lock);
    return taken ? 0 : EBUSY;
}

int sgx_thread_mutex_unlock(sgx_thread_mutex_t *mutex)
{
    sgx_spin_lock(&mutex->lock);
    bool owned = mutex->depth && mutex->owner == sgx_thread_self();
    if (owned && --mutex->depth == 0) {
        wake_first(&mutex->waiters, &mutex->lock);
    } else {
        sgx_spin_unlock(&mutex->lock);
    }
    return owned ? 0 : EPERM;
}

int sgx_thread_cond_init(sgx_thread_cond_t *cond, const sgx_thread_condattr_t *unused)
{
    (void)unused;
    *cond = (sgx_thread_cond_t)SGX_THREAD_COND_INITIALIZER;
    return 0;
}

int sgx_thread_cond_destroy(sgx_thread_cond_t *cond)
{
    return cond->waiters ? EBUSY : 0;
}

int sgx_thread_cond_wait(sgx_thread_cond_t *cond, sgx_thread_mutex_t *mutex)
{
    struct sim_waiter self = {.thread = sgx_thread_self()};
    sgx_spin_lock(&cond->lock);
    enqueue(&cond->waiters, &self);
    sgx_spin_unlock(&cond->lock);
    sgx_thread_mutex_unlock(mutex);
    sleep_until_woken(&self);
    return sgx_thread_mutex_lock(mutex);
}

int sgx_thread_cond_signal(sgx_thread_cond_t *cond)
{
    sgx_spin_lock(&cond->lock);
    wake_first(&cond->waiters, &cond->lock);
    return 0;
}

int sgx_thread_cond_broadcast(sgx_thread_cond_t *cond)
{
    /* Take the whole queue: a thread that goes back to waiting must not be woken twice. */
    sgx_spin_lock(&cond->lock);
    sgx_thread_cond_t taken = {.lock = 0, .waiters = cond->waiters};
    cond->waiters = NULL;
    sgx_spin_unlock(&cond->lock);
    while (wake_first(&taken.waiters, &taken.lock)) {
    }
    return 0;
}
