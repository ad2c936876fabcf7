/* Binds a compiled graph to one run's data, and sends it into the enclave. Every batch takes the
 * engine's queue along. The program believes those calls to have run, so this file also makes sure
 * that they do run when the graph fails. */
#include "batch.h"

#include "../cache/accounts.h"
#include "../ocalls/ocalls.h"

enum { MAX_BATCH_WORDS = 1 << 25 }; /* the limit for the log, and likewise for the outputs */

static struct batch *new_batch(struct engine *engine)
{
    struct batch *batch = engine->spare_batches;
    if (batch) {
        engine->spare_batches = batch->next;
    } else if ((batch = allocator_alloc(&engine->allocator, sizeof *batch))) {
        batch->engine = engine;
    }
    return batch;
}

void batch_release(struct batch *batch)
{
    struct engine *engine = batch->engine;
    held_drop(batch);
    words_wipe(&batch->bound);
    words_wipe(&batch->log);
    words_wipe(&batch->outputs);
    memset(batch->state, 0, sizeof batch->state);
    compiled_graph_release(engine, batch->compiled);
    batch->compiled = NULL;
    batch->next = engine->spare_batches;
    engine->spare_batches = batch;
}

/* Makes `words` large enough for a run in which each part of the graph adds `each[part]` words
 * `times[part]` times, and points `list` at it. The two extra words are the log's first word and
 * its terminating zero; they also give an empty output an address. */
static bool reserve(struct batch *batch, struct words *words, const size_t *each,
                    const size_t *times, struct hotcall_array *list)
{
    size_t n = 2;
    for (enum repeat repeat = 0; repeat < REPEAT_NEVER; repeat++) {
        n += each[repeat] * times[repeat];
    }
    if (n > MAX_BATCH_WORDS || !words_reserve(&batch->engine->allocator, words, n + 1)) {
        return false;
    }
    *list = (struct hotcall_array){(uintptr_t)words->at, n, sizeof *words->at};
    return true;
}

/* Copies the own call's arguments into the graph's values. Returns the most elements of its output
 * list for which getters may run. */
static size_t bind_own(const struct compiled_graph *compiled, const struct call *call,
                       uint64_t *values, struct hotcall_array *lists)
{
    for (unsigned word = 1; word < call->ecall->n_words; word++) {
        values[OWN_ARGUMENTS + word - 1] = call->words[word];
    }
    if (!compiled->list_word || !call->is_copyable) {
        return 0;
    }
    size_t n = buffer_size(call->ecall, call->words, compiled->list_word) / compiled->element_width;
    n = n < compiled->most_elements ? n : compiled->most_elements;
    lists[LIST_ELEMENTS].address = n ? call->words[compiled->list_word] : 0;
    lists[LIST_ELEMENTS].count = n;
    return n;
}

/* Fills in `wire` with this run's copy of the graph's values and lists. Returns false if the log or
 * the outputs would be too large, or memory has run out. */
static bool bind(struct batch *batch, const struct call *call, const struct rounds *rounds,
                 struct hotcall_program *wire)
{
    const struct compiled_graph *compiled = batch->compiled;
    const struct queue *queue = &batch->engine->queue;
    *wire = compiled->wire;
    size_t n_words = wire->n_values + wire->n_lists * sizeof *wire->lists / sizeof(uint64_t);
    if (!words_reserve(&batch->engine->allocator, &batch->bound, n_words)) {
        return false;
    }
    batch->bound.n = n_words;
    uint64_t *values = memcpy(batch->bound.at, wire->values, n_words * sizeof *values);
    struct hotcall_array *lists = (struct hotcall_array *)(values + wire->n_values);
    wire->values = values;
    wire->lists = lists;

    values[N_QUEUED] = queue->n_calls;
    values[N_ELEMENTS] = call ? bind_own(compiled, call, values, lists) : 0;
    values[N_ROUNDS] = rounds ? rounds->n : 0;
    size_t times[N_REPEATS] = {
        [REPEAT_ONCE] = 1,
        [REPEAT_QUEUED] = values[N_QUEUED],
        [REPEAT_ELEMENTS] = values[N_ELEMENTS],
        [REPEAT_ROUNDS] = values[N_ROUNDS],
    };
    EACH_BIT (list, rounds ? compiled->round_lists : 0) {
        lists[list].address += (uintptr_t)rounds->at;
        lists[list].count = rounds->n;
    }
    lists[LIST_STATE].address = (uintptr_t)batch->state;
    lists[LIST_STATE].count = N_STATES;
    lists[LIST_QUEUE].address = (uintptr_t)queue->rows.at;
    lists[LIST_QUEUE].count = queue->rows.n;
    batch->noted = FIRST_RECORD;
    batch->last_tag = 0;
    return reserve(batch, &batch->log, compiled->log_words, times, &lists[LIST_LOG]) &&
           reserve(batch, &batch->outputs, compiled->output_words, times, &lists[LIST_OUTPUTS]);
}

static void swap_queues(struct batch *batch)
{
    struct queue other = batch->engine->queue;
    batch->engine->queue = batch->queue;
    batch->queue = other;
}

/* Begins the batch's transition, and moves the queued calls from the engine into the batch. Setting
 * `flushing` makes other threads wait in queue_await() until those calls have run. */
static struct transition *begin_transition(struct batch *batch, facts changes, facts suspends,
                                           bool allows_deferral)
{
    struct engine *engine = batch->engine;
    struct transition *transition = transition_begin(engine, changes, suspends, allows_deferral);
    if (transition && engine->queue.n_calls) {
        swap_queues(batch);
        engine->flushing = batch;
    }
    return transition;
}

/* Makes the batch's queued calls by one ordinary ECall each. The program was told that they are
 * done, so they must run even if no graph can make them. It stops at a call that finds no TCS.
 * After a fatal status, the remaining calls are only counted as lost. */
static sgx_status_t make_one_by_one(struct batch *batch, sgx_status_t status)
{
    struct engine *engine = batch->engine;
    for (; batch->queue.n_calls; queue_drop(engine, &batch->queue, 1)) {
        if (is_fatal(status)) {
            COUNT_TOTAL(engine, lost);
            continue;
        }
        const uint64_t *row = batch->queue.rows.at;
        const struct ecall *ecall = &engine->ecalls[row[ROW_ID]];
        uint64_t ms[1 + ecall->struct_size / sizeof(uint64_t)];
        words_to_struct(ecall, row + ROW_WORDS, ms);
        unlock(&engine->lock);
        status = entry_cross(engine, (int)ecall->id, ecall->struct_size ? ms : NULL, NULL);
        posts_drain(engine);
        lock(&engine->lock);
        if (status == SGX_ERROR_OUT_OF_TCS) {
            break;
        }
        bool has_result = status == SGX_SUCCESS && ecall->fields[0].type;
        queue_check(engine, ecall, status, has_result ? read_field(ecall->fields[0], ms) : 0);
    }
    return status;
}

/* Lets the waiting threads go on, and returns to the engine any queued calls that did not run. The
 * engine's queue is empty in that case, because the other threads could not queue while they
 * waited. */
static void end_flushing(struct batch *batch)
{
    if (batch->queue.n_calls) {
        swap_queues(batch);
    }
    if (batch->engine->flushing == batch) {
        batch->engine->flushing = NULL;
    }
}

/* Deals with the queued calls of a graph that failed, and returns whether one of them caused the
 * failure. If the graph never began, they stay in the batch, unless the enclave has ended.
 * Otherwise the first call without a record is the one that failed, and the calls after it are made
 * one by one. */
static bool recover_queue(struct batch *batch)
{
    struct engine *engine = batch->engine;
    if (!batch->state[STATE_BEGUN]) {
        if (is_fatal(batch->status)) {
            make_one_by_one(batch, batch->status);
        } else if (batch->status != SGX_ERROR_OUT_OF_TCS) {
            batch->compiled->is_broken = true;
        }
        return false;
    }
    queue_drop(engine, &batch->queue, log_count_queued(batch));
    if (!batch->queue.n_calls) {
        return false;
    }
    queue_check(engine, &engine->ecalls[batch->queue.rows.at[ROW_ID]], batch->status, 0);
    queue_drop(engine, &batch->queue, 1);
    make_one_by_one(batch, batch->status);
    return true;
}

enum outcome {
    NOT_SENT,    /* the graph could not be built, or memory ran out */
    NOT_REACHED, /* the graph ended before the own call or the rounds */
    REACHED,     /* the graph got past the queued calls, though it may have failed later */
};

/* Runs the batch's graph and applies its log. The lock is dropped while the graph is in the
 * enclave. Both `call` and `rounds` may be NULL. */
static enum outcome run(struct batch *batch, struct call *call, const struct rounds *rounds)
{
    struct engine *engine = batch->engine;
    const struct compiled_graph *compiled = batch->compiled;
    struct hotcall_program wire;
    if (!compiled || !bind(batch, call, rounds, &wire)) {
        return NOT_SENT;
    }
    if (call) {
        call_before_running(engine, call);
    }
    struct transition *transition =
        begin_transition(batch, compiled->changes, compiled->suspends, compiled->allows_deferral);
    if (!transition) {
        return NOT_SENT;
    }
    transition->batch = batch;
    bool is_hot = workers_claim(transition, call ? call->ecall : NULL);
    if (engine->has_mailboxes) {
        mailbox_begin(transition, NULL);
    }
    unlock(&engine->lock);
    batch->status = entry_submit(engine, &wire, is_hot);
    lock(&engine->lock);
    if (engine->has_mailboxes) {
        mailbox_end(transition, batch->status);
    }

    transition->batch = NULL;
    bool has_failed = batch->status != SGX_SUCCESS;
    bool is_reached = !has_failed || (!recover_queue(batch) && batch->state[STATE_BEGUN]);
    batch->outputs.n = has_failed ? wire.lists[LIST_OUTPUTS].count : batch->state[STATE_OUTPUT_END];
    facts changed_by_others = transition_end(transition, batch->status);
    bool has_own = log_apply(batch, call, changed_by_others);
    if (!has_failed) {
        queue_drop(engine, &batch->queue, batch->queue.n_calls);
    }
    end_flushing(batch);
    if (call && is_reached && !has_own) {
        call->status = batch->status;
    } else if (call && has_own && has_failed && call->ecall->prefetches &&
               !is_lost(batch->status)) {
        /* The own call succeeded, so one of the getters after it must have failed. */
        engine_fail(engine, call->ecall->prefetches->owner, FAILURE_GETTER_STATUS, call->ecall->id,
                    batch->status);
    }
    return is_reached ? REACHED : NOT_REACHED;
}

static struct batch *new_batch_for(struct engine *engine, struct graph_key key,
                                   const struct rounds *rounds)
{
    struct batch *batch = new_batch(engine);
    if (batch) {
        key.queued = engine->queue.kinds;
        batch->compiled = compiled_graph_acquire(engine, &key, rounds);
    }
    return batch;
}

bool batch_make_call(struct engine *engine, struct call *call)
{
    struct batch *batch = new_batch_for(engine, (struct graph_key){.own = call->ecall}, NULL);
    if (!batch) {
        return false;
    }
    enum outcome outcome = run(batch, call, NULL);
    const struct compiled_graph *compiled = batch->compiled;
    if (compiled && compiled->is_broken && !compiled->key.queued) {
        /* The graph held only this trigger and its getters, so the prefetch is at fault. */
        engine_fail(engine, call->ecall->prefetches->owner, FAILURE_REFUSED, call->ecall->id, 0);
    }
    batch_release(batch);
    return outcome == REACHED;
}

/* Flushes the queue without a graph, as a last resort, and turns off the suggestions that deferred
 * its calls. */
static sgx_status_t flush_one_by_one(struct engine *engine)
{
    struct batch *batch = new_batch(engine);
    struct transition *transition =
        batch ? begin_transition(batch, ALL_FACTS, ALL_FACTS, false) : NULL;
    sgx_status_t status = SGX_ERROR_OUT_OF_MEMORY;
    if (transition) {
        queue_turn_off(engine, &batch->queue, FAILURE_REFUSED);
        status = make_one_by_one(batch, SGX_SUCCESS);
        transition_end(transition, status);
        end_flushing(batch);
    }
    if (batch) {
        batch_release(batch);
    }
    return status;
}

sgx_status_t batch_flush(struct engine *engine)
{
    count(engine, &tally_of(engine, engine->queue.owner)->transitions);
    /* A getter may be the reason why the graph is refused, so the second attempt leaves them
     * out. */
    for (int attempt = 0; attempt < 2; attempt++) {
        struct batch *batch =
            new_batch_for(engine, (struct graph_key){.omits_getters = attempt > 0}, NULL);
        if (batch) {
            bool was_sent = run(batch, NULL, NULL) != NOT_SENT;
            bool is_over = was_sent && !batch->compiled->is_broken;
            sgx_status_t status = batch->status;
            batch_release(batch);
            if (is_over) {
                return engine->queue.n_calls ? SGX_ERROR_OUT_OF_TCS : status;
            }
        }
    }
    return flush_one_by_one(engine);
}

struct batch *batch_run_rounds(struct engine *engine, const struct rounds *rounds, int first)
{
    queue_await(engine);
    struct call *trailing_call = rounds->trailing_call;
    struct graph_key key = {.own = trailing_call ? trailing_call->ecall : NULL,
                            .callback = rounds->callback};
    bool may_run = engine->runtime && !engine->is_retired;
    struct batch *batch = may_run ? new_batch_for(engine, key, rounds) : NULL;
    if (!batch) {
        return NULL;
    }
    const struct compiled_graph *compiled = batch->compiled;
    batch->account = rounds->account;
    if (!compiled || !is_on(engine, compiled->owner) ||
        (first >= 0 && compiled->first_round_ecall != first) ||
        run(batch, trailing_call, rounds) != REACHED) {
        batch_release(batch);
        return NULL;
    }
    if (trailing_call) {
        /* The call needed a transition anyway, so none is charged to the suggestion. */
        trailing_call->ran_after_rounds = true;
    } else {
        count(engine, &tally_of(engine, compiled->owner)->transitions);
        account_charge(engine, rounds->account, PRICE_OF_TRANSITION + PRICE_OF_GRAPH);
    }
    return batch;
}
