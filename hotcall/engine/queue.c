/* The queue of deferred calls, which the program believes to have run already.
 *
 * Every transition takes the whole queue along. Until those calls have run, no other transition
 * begins and no call is queued. So a queued call overlaps only calls that were already under way
 * when the program made it, and it would have overlapped those without the engine too. */
#include "cache/cache.h"
#include "graph/batch.h"
#include "host/host.h"

/* Returns whether the bridge is sure to find heap space for the call's buffers. It is if no buffer
 * is larger than in an earlier call that succeeded, and the free heap cannot have shrunk since. */
static bool buffers_will_fit(const struct engine *engine, const struct call *call)
{
    const struct ecall *ecall = call->ecall;
    EACH_BIT (word, ecall->needs_memory ? ecall->inputs : 0) {
        const struct pointer *pointer = &ecall->pointers[word];
        size_t size_that_fit = ecall->fit_epoch == engine->heap_epoch ? pointer->size_that_fit : 0;
        if (pointer->role & HOTCALL_COPIED &&
            buffer_size(ecall, call->words, word) > size_that_fit) {
            return false;
        }
    }
    return true;
}

/* Returns whether the call may be deferred now. The program will be told that the call succeeded,
 * so success must be as good as certain. Also, no other call or process may be able to find out
 * that it has not run yet. */
static bool may_defer(struct engine *engine, const struct call *call)
{
    if (!call->is_copyable || !engine->is_alive || engine->is_retired ||
        engine->n_blocking_deferral || engine->n_inside > engine->max_safe_inside ||
        engine->queue.n_calls >= engine->capacity || !is_on(engine, call->ecall->defer_owner)) {
        return false;
    }
    if (engine->is_shared && !sharing_has_ended(engine)) {
        COUNT_TOTAL(engine, shared);
        return false;
    }
    /* `is_alive` is tested again because sharing_has_ended() may have cleared it. */
    return engine->is_alive && buffers_will_fit(engine, call) &&
           (!engine->deadline_us || timer_start(engine));
}

bool queue_add(struct engine *engine, const struct call *call)
{
    const struct ecall *ecall = call->ecall;
    struct queue *queue = &engine->queue;
    size_t width = ROW_WORDS + ecall->n_words;
    if (!may_defer(engine, call) ||
        !words_reserve(&engine->allocator, &queue->rows, queue->rows.n + width)) {
        return false;
    }
    uint64_t *row = &queue->rows.at[queue->rows.n], *words = row + ROW_WORDS;
    words[0] = ecall->deferred_result;
    for (unsigned word = 1; word < ecall->n_words; word++) {
        words[word] = call->words[word];
    }
    if (ecall->inputs &&
        !(row[ROW_COPIES] = (uintptr_t)words_copy_inputs(&engine->allocator, ecall, words, 0))) {
        explicit_bzero(row, width * sizeof *row);
        return false;
    }
    row[ROW_ID] = ecall->id;
    if (!queue->n_calls && engine->deadline_us) {
        engine->queued_at = hotcall_now();
    }
    queue->rows.n += width;
    queue->n_calls++;
    queue->kinds |= (uint64_t)1 << ecall->queue_bit;
    queue->owner = ecall->defer_owner;

    /* For the program the call has happened, so the answers that it makes stale must go now. */
    invalidate(engine, ecall, words, ecall->is_result_checked ? BY_BOTH : BY_ANY_RESULT);
    transitions_note_changes(engine, ecall->changes);
    count(engine, &tally_of(engine, ecall->defer_owner)->applied);
    return true;
}

/* This waits only for the queued calls, not for the whole transition that took them. The other
 * thread's own call follows them, and may block until this thread's call has run. */
void queue_await(struct engine *engine)
{
    for (unsigned times = 0; engine->flushing && !batch_has_flushed(engine->flushing);) {
        unlock(&engine->lock);
        hotcall_pause(&times);
        lock(&engine->lock);
    }
}

sgx_status_t queue_flush(struct engine *engine)
{
    queue_await(engine);
    return engine->queue.n_calls ? batch_flush(engine) : SGX_SUCCESS;
}

void queue_check(struct engine *engine, const struct ecall *ecall, sgx_status_t status,
                 uint64_t result)
{
    count(engine, &tally_of(engine, ecall->defer_owner)->checked);
    if (is_lost(status)) {
        COUNT_TOTAL(engine, lost); /* a lost enclave does not show the plan to be wrong */
    } else if (status != SGX_SUCCESS) {
        engine_fail(engine, ecall->defer_owner, FAILURE_LATE_STATUS, ecall->id, status);
    } else if (ecall->is_result_checked && result != ecall->deferred_result) {
        engine_fail(engine, ecall->defer_owner, FAILURE_LATE_RESULT, ecall->id, (int64_t)result);
    }
}

void queue_turn_off(struct engine *engine, const struct queue *queue, enum failure kind)
{
    EACH_BIT (bit, queue->kinds) {
        const struct ecall *ecall = engine->deferred[bit];
        engine_fail(engine, ecall->defer_owner, kind, ecall->id, 0);
    }
}

void queue_drop(struct engine *engine, struct queue *queue, size_t n)
{
    if (!n) {
        return;
    }
    uint64_t *row = queue->rows.at;
    for (size_t i = 0; i < n; i++, row = next_row(engine, row)) {
        allocator_free(&engine->allocator, address_in(row[ROW_COPIES]));
    }
    size_t dropped = (size_t)(row - queue->rows.at);
    queue->rows.n -= dropped;
    memmove(queue->rows.at, row, queue->rows.n * sizeof *row);
    explicit_bzero(queue->rows.at + queue->rows.n, dropped * sizeof *row);
    queue->n_calls -= n;
    if (!queue->n_calls) {
        queue->kinds = 0;
    }
}
