/* A fold's beginning and end. */
#include "engine.h"

#define STOP_PATIENCE_NS UINT64_C(2000000000)
#define RETRY_NS UINT64_C(1000000)

static bool open_runtimes(struct fold *fold)
{
    const struct fold_plan *plan = fold->setup.plan;
    fold->runtimes[HOTCALL_ORDINARY] =
        hotcall_open((uintptr_t)fold, entry_for_runtime, HOTCALL_ORDINARY);
    bool ok = fold->runtimes[HOTCALL_ORDINARY];
    if (ok && plan->has_worker) {
        fold->runtimes[HOTCALL_HOT] = hotcall_open((uintptr_t)fold, entry_for_runtime, HOTCALL_HOT);
        ok = fold->runtimes[HOTCALL_HOT];
    }
    const struct urts_ocall_table *table = fold->setup.table;
    const uint64_t *flags = FOLD_ITEMS(plan, plan->ocall_flags);
    for (size_t id = 0; ok && table && id < table->count && id < plan->ocall_flags.n; id++) {
        if (flags[id] & FOLD_HOT) { /* if this fails, the OCall stays an ordinary one */
            hotcall_choose_ocall(fold->runtimes[HOTCALL_ORDINARY], id, table->bridges[id]);
        }
    }
    return ok;
}

struct fold *fold_open(const struct fold_setup *setup)
{
    const struct fold_plan *plan = setup->plan;
    const struct fold_cache *specs = FOLD_ITEMS(plan, plan->caches);
    struct fold *fold = calloc(1, sizeof *fold + plan->caches.n * sizeof *fold->caches);
    if (!fold) {
        return NULL;
    }
    fold->setup = *setup;
    fold->layout = FOLD_ITEMS(plan, plan->layout);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&fold->landed, &monotonic);
    pthread_cond_init(&fold->alarm, &monotonic);
    pthread_mutex_init(&fold->lock, NULL);

    fold->refused = calloc(plan->rules.n, sizeof *fold->refused);
    bool ok = fold->refused;
    for (size_t i = 0; i < plan->caches.n; i++) {
        ok &= cache_init(&fold->caches[i], plan, &specs[i]);
    }
    if (ok && setup->table && setup->table->count) {
        ok = ocalls_watch(fold);
    }
    if (!ok || (setup->runtime_ecall >= 0 && !open_runtimes(fold))) {
        fold_close(fold);
        return NULL;
    }
    return fold;
}

/* Other threads may hold every TCS for a moment. */
static void drain(struct fold *fold)
{
    if (presence.is_nested) {
        queue_await_nested(fold);
        return;
    }
    uint64_t limit = timer_now() + STOP_PATIENCE_NS;
    while (queue_flush(fold) != SGX_SUCCESS && fold->queue.n && timer_now() < limit) {
        timer_wait(fold, &fold->landed, timer_now() + RETRY_NS);
    }
}

void fold_flush(struct fold *fold)
{
    if (fold_lock(fold)) {
        drain(fold);
        fold_unlock(fold);
    }
}

void fold_stop(struct fold *fold)
{
    if (!fold_lock(fold)) {
        return;
    }
    drain(fold);
    queue_turn_off(fold, &fold->queue, FOLD_NO_TCS);
    fold->stopped = true;
    pthread_cond_signal(&fold->alarm);
    fold_unlock(fold);
    if (!presence.is_nested) {
        hotcall_stop(fold->runtimes[HOTCALL_HOT]);
        hotcall_stop(fold->runtimes[HOTCALL_ORDINARY]);
    }
}

void fold_close(struct fold *fold)
{
    if (presence.is_nested || !fold_lock(fold)) {
        return; /* we may be on one of the threads that would have to end */
    }
    while (fold->has_timer) {
        timer_wait(fold, &fold->landed, timer_now() + RETRY_NS);
    }
    fold_unlock(fold);
    hotcall_close(fold->runtimes[HOTCALL_HOT]);
    hotcall_close(fold->runtimes[HOTCALL_ORDINARY]);
    ocalls_unwatch(fold);
    for (size_t i = 0; i < fold->setup.plan->caches.n; i++) {
        cache_free(&fold->caches[i]);
    }
    for (struct trip *trip = fold->spare, *next; trip; trip = next) {
        next = trip->next;
        trip_free(trip);
    }
    queue_discard(&fold->queue);
    pthread_mutex_destroy(&fold->lock);
    free(fold->refused);
    free(fold->key.data);
    free(fold->value.data);
    free(fold);
}
