/* The bookkeeping before and after a transition. */
#include "prefetch.h"

struct trip *trip_take(struct fold *fold)
{
    struct trip *trip = fold->spare ? fold->spare : calloc(1, sizeof *trip);
    if (trip) {
        fold->spare = trip->next;
        trip->fold = fold;
        trip->entry = NULL;
        trip->is_nested = trip->has_key = false;
    }
    return trip;
}

void trip_give_back(struct fold *fold, struct trip *trip)
{
    trip->next = fold->spare;
    fold->spare = trip;
}

void trip_free(struct trip *trip)
{
    free(trip->key.data);
    free(trip->made_ocall.data);
    free(trip->columns.data);
    free(trip->fetches.data);
    free(trip->answers.data);
    free(trip);
}

static bool depart(struct fold *fold, struct trip *trip)
{
    const struct fold_rule *rule = trip->entry ? trip->call.rule : NULL;
    size_t n = trip->is_nested ? 0 : fold->queue.n;
    if (!bytes_resize(&trip->made_ocall, n + 2) ||
        !bytes_resize(&trip->columns, n * (2 + HOTCALL_MAX_ARGUMENTS) * sizeof(uint64_t))) {
        return false;
    }
    memset(trip->made_ocall.data, 0, trip->made_ocall.size);
    if (n) {
        trip->queue = fold->queue;
        fold->queue = (struct queue){0};
        fold->carrier = trip;
    }
    bool fits = rule && !trip->is_nested && fold_fits(fold, &trip->call);
    trip->is_hot = fits && rule->flags & FOLD_HOT && fold_is_on(fold, rule->hot_owner);
    prefetch_prepare(fold, trip);
    trip->was_refused = false;
    trip->stage = NOT_STARTED;
    trip->n_left = 0;
    trip->thread = pthread_self();
    trip->departed = ++fold->clock;
    trip->next = fold->in_flight;
    fold->in_flight = trip;
    if (rule) {
        answers_suspend(fold, &trip->call, 1);
        fold->n_unknown += (rule->flags & FOLD_UNKNOWN) != 0;
    } else {
        fold->setup.tallies[trip->queue.last->call.rule->defer_owner].flushes++;
    }
    fold->setup.totals->trips++;
    return true;
}

/* The runtime does not say whose fault it was. If it was a queued call's, a flush is refused next.
 */
static void note_refusal(struct fold *fold, const struct trip *trip)
{
    const struct call *call = &trip->call;
    if (!trip->entry) {
        queue_turn_off(fold, &trip->queue, FOLD_REFUSED);
        return;
    }
    fold->refused[call->id] = true;
    if (prefetch_of(trip, call)) {
        fold_fail(fold, call->rule->prefetch.owner, FOLD_REFUSED, call->id, 0);
    }
}

static sgx_status_t land_own(struct fold *fold, struct trip *trip, sgx_status_t status)
{
    const struct call *call = &trip->call;
    size_t own_stage = trip->queue.n;
    bool reached_getters = trip_stage(trip) > (int64_t)own_stage;
    if (reached_getters && status != SGX_SUCCESS) {
        if (!is_lost(status)) {
            fold_fail(fold, call->rule->prefetch.owner, FOLD_GETTER_STATUS, call->id, status);
        }
        reached_getters = false;
        status = is_fatal(status) ? status : SGX_SUCCESS;
    }
    answers_settle(fold, trip, call, trip->has_key ? &trip->key : NULL, status,
                   trip->made_ocall.data[own_stage]);
    if (reached_getters && !trip->made_ocall.data[own_stage + 1]) {
        prefetch_store(fold, trip, call, 0, trip->result);
    }
    answers_outdate(fold, call);
    fold->n_unknown -= (call->rule->flags & FOLD_UNKNOWN) != 0;
    if (trip->is_hot && !trip->was_refused) {
        fold->setup.tallies[call->rule->hot_owner].applied++;
    }
    return status;
}

static sgx_status_t land(struct fold *fold, struct trip *trip, sgx_status_t status)
{
    struct trip **link = &fold->in_flight;
    while (*link != trip) {
        link = &(*link)->next;
    }
    *link = trip->next;
    if (trip->entry) {
        answers_suspend(fold, &trip->call, -1);
    }
    if (fold->carrier == trip) {
        queue_land(fold, trip);
    }
    if (trip->was_refused) {
        note_refusal(fold, trip);
    }
    if (trip->entry) {
        status = land_own(fold, trip, status);
    }
    queue_discard(&trip->queue);
    if (is_fatal(status)) {
        fold->setup.totals->lost += fold->queue.n;
        fold->stopped = true;
        queue_discard(&fold->queue);
        answers_clear(fold);
    }
    return status;
}

sgx_status_t trip_make(struct fold *fold, struct trip *trip)
{
    if (!depart(fold, trip)) {
        return SGX_ERROR_OUT_OF_MEMORY;
    }
    struct presence outer = presence;
    presence = (struct presence){.trip = trip, .is_nested = true, .has_entered = true};
    fold_unlock(fold);
    sgx_status_t status = travel(fold, trip);
    fold_lock(fold);
    presence = outer;
    return land(fold, trip, status);
}
