/* Takes each ECall, and picks the rule that applies to it. */
#include "engine.h"

static __thread bool holds_lock;

bool fold_lock(struct fold *fold)
{
    if (holds_lock) {
        return false;
    }
    holds_lock = true;
    pthread_mutex_lock(&fold->lock);
    return true;
}

void fold_unlock(struct fold *fold)
{
    pthread_mutex_unlock(&fold->lock);
    holds_lock = false;
}

bool fold_fits(const struct fold *fold, const struct call *call)
{
    return call->rule->flags & FOLD_FITS && fold->runtimes[HOTCALL_ORDINARY] &&
           !fold->refused[call->id];
}

bool fold_is_on(const struct fold *fold, uint64_t owner)
{
    return !fold->stopped && fold->setup.tallies[owner].failure == FOLD_HOLDS;
}

void fold_fail(struct fold *fold, uint64_t owner, enum fold_failure kind, int id, int64_t detail)
{
    struct fold_tally *tally = &fold->setup.tallies[owner];
    if (tally->failure == FOLD_HOLDS) {
        tally->detail = detail;
        tally->failure = (uint64_t)id << 8 | kind;
    }
    answers_clear(fold);
}

static sgx_status_t take_root(struct fold *fold, struct trip *trip)
{
    const struct call *call = &trip->call;
    uint64_t flags = call->rule->flags;
    bool is_plain = !(flags & (FOLD_CACHED | FOLD_DEFERRED)) || call_is_opaque(fold, call);
    trip->has_key = !is_plain && flags & FOLD_CACHED && call_key(call, &trip->key);
    if (trip->has_key && !fold->setup.verify && answers_give(fold, trip)) {
        return SGX_SUCCESS;
    }
    queue_await_carrier(fold);
    if (!is_plain && flags & FOLD_DEFERRED && queue_add(fold, call)) {
        return SGX_SUCCESS;
    }
    sgx_status_t status = fold_fits(fold, call) ? SGX_SUCCESS : queue_flush(fold);
    return status == SGX_SUCCESS ? trip_make(fold, trip) : status;
}

sgx_status_t fold_ecall(struct fold *fold, int id, void *ms, fold_entry *entry)
{
    struct call call = call_of(fold, id, ms);
    if (call.rule->flags & FOLD_UNTOUCHED) {
        return entry(fold->setup.eid, id, fold->setup.table, ms);
    }
    if (!fold_lock(fold)) {
        return SGX_ERROR_ECALL_NOT_ALLOWED; /* as when a handler interrupts an ECall itself */
    }
    fold->setup.totals->calls++;
    sgx_status_t status = SGX_ERROR_OUT_OF_MEMORY;
    struct trip *trip = trip_take(fold);
    if (trip) {
        trip->call = call;
        trip->entry = entry;
        trip->is_nested = presence.is_nested;
        if (trip->is_nested) {
            queue_await_nested(fold);
        }
        status = trip->is_nested ? trip_make(fold, trip) : take_root(fold, trip);
        trip_give_back(fold, trip);
    }
    fold_unlock(fold);
    return status;
}

struct hotcall *fold_runtime(const struct fold *fold, enum hotcall_route route)
{
    return fold->runtimes[route];
}

void fold_invalidate(struct fold *fold, int id, void *ms)
{
    struct call call = call_of(fold, id, ms);
    answers_invalidate(fold, &call, true);
}

size_t fold_queued(const struct fold *fold)
{
    return fold->queue.n;
}
