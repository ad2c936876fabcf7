/* Deferred calls. Every call that departs takes the whole queue along, and no other departs or is
 * queued until those have run. So a queued call only ever overlaps calls that were already in
 * flight when the program made it, and which it would have overlapped anyway. */
#include "prefetch.h"

#define POLL_NS UINT64_C(200000)
#define NESTED_PATIENCE_NS UINT64_C(2000000000)

bool queue_add(struct fold *fold, const struct call *call)
{
    const struct fold_plan *plan = fold->setup.plan;
    struct queue *queue = &fold->queue;
    /* An unknown call may be the program's own worker, whose calls would not wait for the queue. */
    if (!fold_is_on(fold, call->rule->defer_owner) || !fold_fits(fold, call) || fold->n_unknown ||
        queue->n == plan->capacity ||
        (fold->setup.deadlines && plan->deadline_us && !timer_start(fold))) {
        return false;
    }
    struct queued *copy = call_copy(call);
    if (!copy) {
        return false;
    }
    if (!queue->n) {
        fold->queued_at = timer_now();
    }
    *(queue->n++ ? &queue->last->next : &queue->first) = copy;
    queue->last = copy;
    call_set_result(call, (uint64_t)call->rule->deferred_result);
    answers_invalidate(fold, call, true);
    answers_outdate(fold, call);
    fold->setup.tallies[call->rule->defer_owner].applied++;
    return true;
}

/* The carrier's own call may block until ours has run, so its return is not what we wait for. */
static bool has_landed(struct fold *fold)
{
    struct trip *carrier = fold->carrier;
    if (carrier && carrier->entry && trip_stage(carrier) >= (int64_t)carrier->queue.n) {
        queue_land(fold, carrier);
    }
    return !fold->carrier;
}

void queue_await_carrier(struct fold *fold)
{
    while (fold->carrier) {
        timer_wait(fold, &fold->landed, timer_now() + POLL_NS);
        has_landed(fold);
    }
}

static bool is_inside(const struct trip *trip)
{
    return pthread_equal(trip->thread, pthread_self()) || (trip->is_hot && !presence.trip);
}

/* No graph can enter from inside an OCall, so the timer's thread has to take what other threads
 * have queued. That may in turn need a lock that this thread holds in the enclave. */
void queue_await_nested(struct fold *fold)
{
    uint64_t limit = 0;
    while (!has_landed(fold) ? !is_inside(fold->carrier) : fold->queue.n > 0) {
        uint64_t now = timer_now();
        limit = limit ? limit : now + NESTED_PATIENCE_NS;
        const struct queue *queue = fold->carrier ? &fold->carrier->queue : &fold->queue;
        if (!fold_is_on(fold, queue->first->call.rule->defer_owner) && now > limit) {
            return;
        }
        if (now > limit) {
            queue_turn_off(fold, queue, FOLD_OVERTAKEN);
        }
        fold->is_urgent = !fold->carrier && timer_start(fold);
        pthread_cond_signal(&fold->alarm);
        timer_wait(fold, &fold->landed, now + POLL_NS);
    }
}

static void settle(struct fold *fold, struct trip *trip, struct queued *queued, size_t i)
{
    const struct call *call = &queued->call;
    const struct fold_rule *rule = call->rule;
    bool made_ocall = trip->made_ocall.data[i];
    bool has_key = rule->flags & FOLD_CACHED && call_key(call, &fold->key);
    uint64_t word = __atomic_load_n((uint64_t *)trip->columns.data + i, __ATOMIC_RELAXED);
    call_set_result(call, word);
    answers_settle(fold, trip, call, has_key ? &fold->key : NULL, queued->status, made_ocall);
    if (!queued->was_alone && !made_ocall) {
        prefetch_store(fold, trip, call, i, word);
    }

    int64_t result = call_number(call, FOLD_RESULT);
    call_set_result(call, (uint64_t)rule->deferred_result);
    bool is_expected = result == call_number(call, FOLD_RESULT);
    fold->setup.tallies[rule->defer_owner].checked++;
    if (is_lost(queued->status)) {
        fold->setup.totals->lost++; /* no fault of the plan's: the next enclave is folded too */
    } else if (queued->status != SGX_SUCCESS) {
        fold_fail(fold, rule->defer_owner, FOLD_LATE_STATUS, call->id, queued->status);
    } else if (!is_expected && !(rule->flags & FOLD_ANY_RESULT)) {
        fold_fail(fold, rule->defer_owner, FOLD_LATE_RESULT, call->id, result);
    }
}

/* The copies stay the trip's to free, apart from those that go back. */
void queue_land(struct fold *fold, struct trip *trip)
{
    struct queued **link = &trip->queue.first;
    for (size_t i = 0; i < trip->queue.n - trip->n_left; i++, link = &(*link)->next) {
        settle(fold, trip, *link, i);
    }
    if (*link) {
        fold->queue = (struct queue){*link, trip->queue.last, trip->n_left};
        fold->queued_at = timer_now();
        *link = NULL;
        /* The calls that did run have been stored, and these come after them. */
        for (const struct queued *left = fold->queue.first; left; left = left->next) {
            answers_invalidate(fold, &left->call, false);
        }
        if (fold->setup.deadlines && fold->setup.plan->deadline_us) {
            timer_start(fold);
        }
    }
    fold->carrier = NULL;
    pthread_cond_broadcast(&fold->landed);
}

sgx_status_t queue_flush(struct fold *fold)
{
    sgx_status_t status = SGX_SUCCESS;
    for (queue_await_carrier(fold); fold->queue.n && !status; queue_await_carrier(fold)) {
        struct trip *trip = trip_take(fold);
        if (!trip) {
            return SGX_ERROR_OUT_OF_MEMORY;
        }
        status = trip_make(fold, trip);
        trip_give_back(fold, trip);
    }
    return status;
}

void queue_discard(struct queue *queue)
{
    for (struct queued *queued = queue->first, *next; queued; queued = next) {
        next = queued->next;
        free(queued);
    }
    *queue = (struct queue){0};
}

void queue_turn_off(struct fold *fold, const struct queue *queue, enum fold_failure kind)
{
    for (const struct queued *queued = queue->first; queued; queued = queued->next) {
        fold_fail(fold, queued->call.rule->defer_owner, kind, queued->call.id, 0);
    }
}
