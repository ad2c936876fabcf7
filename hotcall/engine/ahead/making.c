/* Runs the graphs that make a thread's calls ahead of its code. The answers wait in the batch's
 * log. When the program comes to each call, it is checked against the next record, and gets that
 * record's answer without a transition. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>

#include "../ocalls/ocalls.h"
#include "loops.h"

/* Aborts the program, because calls with effects have run that it did not want. Only an edit to the
 * patched code, or an untrue assumption, leads here. */
static _Noreturn void abort_on_divergence(const struct ecall *ecall)
{
    static const char why[] = "the program did not make the call that its graph made ahead: the "
                              "code no longer fits the graph above it";
    fprintf(stderr, "hotcall: ECall %u: %s\n", ecall->id, why);
    syslog(LOG_CRIT, "hotcall: ECall %u: %s", ecall->id, why); /* a daemon has no stderr */
    abort();
}

/* Finds the next record of a call that was made ahead, without consuming it, and sets `*after` to
 * the position that follows it. Returns false if the batch has no such record left. */
static bool peek_made_call(struct loop *loop, struct record *record, size_t *after)
{
    for (*after = loop->next_record; loop->batch && log_read(loop->batch, after, record);
         loop->next_record = *after) {
        if (record->kind == RECORD_MADE) {
            return true;
        }
    }
    return false;
}

/* Destroys the handle that a call made ahead has created, since the program never asked for it. A
 * result of 0 or below is no handle. */
static void undo(struct engine *engine, const struct record *record)
{
    const struct ecall *creator = record->ecall;
    uint64_t words[] = {0, record->words[0]};
    bool is_negative = creator->fields[0].type & HOTCALL_SIGNED && (int64_t)words[1] < 0;
    if (!creator->destroyer) {
        abort_on_divergence(creator);
    }
    if (words[1] && !is_negative && !engine->is_retired) {
        dispatch_words(engine, creator->destroyer, words);
    }
}

void making_end(struct loop *loop)
{
    struct record record;
    for (size_t after; peek_made_call(loop, &record, &after); loop->next_record = after) {
        undo(loop->engine, &record);
    }
    if (loop->batch) {
        /* Any OCalls that are still held are those of a call that failed, or was undone. */
        held_run(loop->batch, SIZE_MAX, &this_thread.host_errno);
        batch_release(loop->batch);
    }
}

static void finish(struct loops *loops)
{
    making_end(innermost(loops));
    loops_pop(loops);
}

/* Pops the innermost loop if it has no batch, or if it is a sequence whose answers have all been
 * taken. The program does not call hotcall_ahead_end() for a sequence. */
static void finish_if_exhausted(struct loops *loops)
{
    struct loop *loop = innermost(loops);
    struct record record;
    size_t after;
    if (!loop->batch || (loop->form == HOTCALL_SEQUENCE && loop->batch->status == SGX_SUCCESS &&
                         !peek_made_call(loop, &record, &after))) {
        finish(loops);
    }
}

static void run_next_batch(const struct loops *loops, struct loop *loop, int first_ecall)
{
    if (!loop->only_if_alone || process_is_alone(loop->engine)) {
        loop_run(loops, loop, loop->end_round, first_ecall);
    } else if (loop->batch) {
        batch_release(loop->batch);
        loop->batch = NULL;
    }
}

static bool has_next_batch(const struct loop *loop)
{
    return loop->batch && loop->end_round < loop->n_rounds && loop->batch->status == SGX_SUCCESS &&
           !loop->batch->state[STATE_STOPPED];
}

void making_start(struct engine *engine, struct loops *loops, int first_ecall)
{
    if (loop_bind(innermost(loops), engine)) {
        /* The loops around this one must ask before the calls that it makes change anything. */
        asking_start_pending(engine, loops, NULL);
        run_next_batch(loops, innermost(loops), first_ecall);
    }
    finish_if_exhausted(loops);
}

/* Returns whether the program's call is the one that the graph made ahead. Input buffers at
 * different addresses are compared by content, since two copies of a string literal need not share
 * an address. The input of a call that can be undone may have been freed by now, so only its
 * address is compared. A snapshot is not compared either: it may have padding or an unused tail,
 * whose bytes the program never set. */
static bool matches_record(struct loops *loops, const struct record *record,
                           const struct call *call)
{
    const struct ecall *ecall = record->ecall;
    bool is_same = ecall == call->ecall;
    for (unsigned word = 1; is_same && word < ecall->n_words; word++) {
        uint64_t logged = record->words[word], given = call->words[word];
        if (ecall->outputs >> word & 1 ||
            (ecall->inputs >> word & 1 && is_snapshot(loops, innermost(loops), logged))) {
            is_same = !logged == !given;
        } else if (logged != given) {
            bool is_readable = ecall->inputs >> word & 1 && logged && given && !ecall->destroyer;
            size_t size = is_readable ? buffer_size(ecall, record->words, word) : TOO_LARGE;
            is_same = size != TOO_LARGE && size == buffer_size(ecall, call->words, word) &&
                      !memcmp(address_in(logged), address_in(given), size);
        }
    }
    return is_same;
}

static void give_answer(struct engine *engine, const struct record *record, struct call *call)
{
    EACH_BIT (word, record->ecall->outputs) {
        if (record->words[word]) {
            memmove(address_in(call->words[word]), address_in(record->words[word]),
                    buffer_size(record->ecall, record->words, word));
        }
    }
    call_set_result(call, record->words[0]);
    count(engine, &tally_of(engine, record->owner)->applied);
    count(engine, &tally_of(engine, record->owner)->checked);
}

/* Returns whether `call` may run although the program has not yet taken the answer in `next`. Calls
 * that can be undone are made ahead of the loop's other calls, so those others may. Apart from
 * that, only a signal handler may make a call in between. A handler runs with its own signal
 * blocked, so any blocked signal is taken as a sign of one. */
static bool may_come_between(const struct record *next, const struct call *call)
{
    if (next->ecall->destroyer) {
        return next->ecall != call->ecall;
    }
    sigset_t blocked;
    sigemptyset(&blocked);
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    return !sigisemptyset(&blocked);
}

bool making_answer(struct engine *engine, struct loops *loops, struct call *call)
{
    struct loop *loop = innermost(loops);
    if (!loop->engine) {
        /* A sequence starts only if this call is its first. At any other call, the program may
         * already be past the sequence. */
        unsigned depth = loops->depth;
        making_start(engine, loops, loop->form == HOTCALL_SEQUENCE ? call->id : -1);
        if (loops->depth < depth) {
            return false;
        }
    }
    if (loop->engine == engine &&
        !loop_is_bound_to(loop, engine)) { /* the loop's enclave has ended */
        loops_pop(loops);
        return false;
    }
    if (loop->engine != engine || !loop->batch->compiled->makes_ahead) {
        return false;
    }

    struct record record;
    size_t after;
    bool is_in_graph = loop->batch->compiled->round_ecalls & ecall_bit(call->ecall->id);
    bool has_record;
    while (!(has_record = peek_made_call(loop, &record, &after)) && is_in_graph &&
           has_next_batch(loop)) {
        run_next_batch(loops, loop, -1);
    }
    if (has_record && matches_record(loops, &record, call)) {
        held_run(loop->batch, loop->next_record, &this_thread.host_errno);
        give_answer(engine, &record, call);
        loop->next_record = after;
        finish_if_exhausted(loops);
        return true;
    }
    if (has_record ? may_come_between(&record, call) : !is_in_graph) {
        return false;
    }
    /* The graph has no answer for this call. If it stopped because this call failed, the program
     * gets that status. Otherwise the call is dispatched as usual, once finish() has undone any
     * calls that are left over, or aborted. */
    call->status = !has_record && loop->batch ? loop->batch->status : SGX_SUCCESS;
    finish(loops);
    return call->status != SGX_SUCCESS;
}
