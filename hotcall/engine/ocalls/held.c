/* Holds the OCalls of the calls that a graph makes ahead of the program. Each runs when the program
 * comes to its ECall, so it keeps its place among the host's own work. */
#include "../graph/batch.h"
#include "ocalls.h"

struct held_ocall {
    struct held_ocall *next;
    size_t position; /* where the record of its ECall lies in the log */
    unsigned id;
    _Alignas(16) uint64_t copy[];
};

/* Returns whether the call at this position of the log is one that the graph makes ahead. The
 * queued calls come before those, and are late already. */
static bool is_made_ahead(const struct batch *batch, size_t position)
{
    uint64_t flushed_at = __atomic_load_n(&batch->state[STATE_FLUSHED], __ATOMIC_ACQUIRE);
    bool is_queued = batch->compiled->key.queued && (!flushed_at || position < flushed_at);
    return batch->compiled->makes_ahead && !is_queued;
}

static bool hold(struct batch *batch, unsigned id, const void *ms)
{
    struct engine *engine = batch->engine;
    const struct ocall_layout *layout = &engine->post_rules[id].layout;
    size_t n_words = ocall_words(layout, ms);
    struct held_ocall *held =
        allocator_alloc(&engine->allocator, sizeof *held + n_words * sizeof *held->copy);
    if (!held) {
        return false;
    }
    held->position = batch->noted;
    held->id = id;
    copy_ocall(layout, ms, held->copy, n_words);
    *(batch->held ? &batch->last_held->next : &batch->held) = held;
    batch->last_held = held;
    return true;
}

bool held_note_ocall(struct transition *transition, unsigned id, const void *ms, size_t position)
{
    struct engine *engine = transition->engine;
    struct batch *batch = transition->batch;
    if (engine->ocall_flags[id] & OCALL_SDK_SYNC) {
        return false;
    }
    transition->made_ocall = true;
    if (!batch) {
        return false;
    }
    log_note_ocall(batch, position);
    bool may_hold = engine->ocalls[id].is_held && is_made_ahead(batch, batch->noted);
    if (!may_hold && !batch->held) {
        return false;
    }
    lock(&engine->lock);
    bool is_held = may_hold && hold(batch, id, ms);
    if (!is_held) { /* no OCall overtakes another */
        held_run(batch, SIZE_MAX, &transition->host_errno);
    }
    unlock(&engine->lock);
    return is_held;
}

static struct held_ocall *take_first(struct batch *batch)
{
    struct held_ocall *held = batch->held;
    batch->held = held->next;
    return held;
}

void held_run(struct batch *batch, size_t position, int *host_errno)
{
    struct engine *engine = batch->engine;
    while (batch->held && batch->held->position <= position) {
        struct held_ocall *held = take_first(batch);
        void *ms = engine->post_rules[held->id].layout.struct_size ? held->copy : NULL;
        unlock(&engine->lock);
        this_thread.n_stray_ocalls++;
        ocalls_run(engine, held->id, ms, host_errno);
        this_thread.n_stray_ocalls--;
        lock(&engine->lock);
        allocator_free(&engine->allocator, held);
    }
}

void held_drop(struct batch *batch)
{
    while (batch->held) {
        allocator_free(&batch->engine->allocator, take_first(batch));
    }
}
