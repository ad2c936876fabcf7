/* Runs the graphs that fill the caches with the answers that a loop will ask for.
 *
 * The handles in a round are sure to be valid only until that round begins, since the loop may then
 * destroy them. So a graph asks either before the loop has changed anything, or from a round that
 * the loop is known not to have passed. */
#include "../cache/cache.h"
#include "loops.h"

/* A loop with fewer rounds is not remembered. Asking all of them again costs little compared with
 * the transition itself. */
enum { MIN_ROUNDS_TO_KEEP = 32 };

/* Runs the loop's graph for one batch of rounds, starting at `round`. */
static void ask_from(const struct loops *loops, struct loop *loop, size_t round)
{
    loop_run(loops, loop, round, -1);
    struct batch *batch = loop->batch;
    loop->is_log_complete = batch && loop->form == HOTCALL_REASKING && !round &&
                            loop->end_round == loop->n_rounds && batch->status == SGX_SUCCESS &&
                            !batch->state[STATE_STOPPED] && !batch->compiled->depends_on_results;
    if (batch) {
        log_wipe_answers(batch);
    }
}

/* Asks for a loop's answers for the first time, unless it rests. If the same loop ran before, and
 * at most half of its rounds lack an answer, only those rounds are asked. */
static void start_asking(const struct loops *loops, struct loop *loop)
{
    uint64_t identity = (uintptr_t)loop->callback.build + (uintptr_t)loop->callback.context;
    loop->account = account_of_loop(loop->engine, identity, loop->n_rounds);
    if (account_rests(loop->engine, loop->account)) {
        return;
    }
    if (loop->form == HOTCALL_REASKING && past_loops_adopt(loops, loop) &&
        past_loops_ask_missing(loops, loop, 0, loop->n_rounds / 2)) {
        return;
    }
    ask_from(loops, loop, 0);
}

/* A graph waits for the first call that no cache answers, since the caches may answer the whole
 * loop. Until that call, nothing that this thread does reaches the enclave or the queue. The
 * trailing call may change what the graphs ask about, so it goes with the last graph. */
bool asking_start_pending(struct engine *engine, struct loops *loops, struct call *trailing_call)
{
    struct loop *last = NULL;
    for (struct loop *loop = loops->stack; loop < loops->stack + loops->depth; loop++) {
        if (!is_making(loop) && loop_bind(loop, engine)) {
            if (last) {
                start_asking(loops, last);
            }
            last = loop;
        }
    }
    if (last) {
        loops->trailing_call = trailing_call;
        start_asking(loops, last);
        loops->trailing_call = NULL;
    }
    return last;
}

/* Returns whether a logged getter had the same arguments as the call. Output buffers lie at
 * different addresses, so they need only agree in being null or not. */
static bool is_same_question(const struct record *record, const struct call *call)
{
    const struct ecall *ecall = record->ecall;
    bool is_same = ecall == call->ecall;
    for (unsigned word = 1; is_same && word < ecall->n_words; word++) {
        uint64_t logged = record->words[word], given = call->words[word];
        is_same = ecall->outputs >> word & 1 ? !logged == !given : logged == given;
    }
    return is_same;
}

/* Returns the round from which it is safe to ask again, or `n_rounds` if there is none. That is the
 * last round that asked the same as `call`, because the loop cannot be past it. The call must also
 * be that round's first getter, or the loop may be done with what the earlier getters asked
 * about. */
static size_t round_to_resume_from(const struct loop *loop, const struct call *call)
{
    size_t found = loop->n_rounds, previous = SIZE_MAX;
    struct record record;
    for (size_t at = FIRST_RECORD; log_read(loop->batch, &at, &record);) {
        if (record.kind == RECORD_ASKED_IN_ROUND) {
            size_t round = loop->first_round + record.round;
            if (is_same_question(&record, call)) {
                found = round == previous ? loop->n_rounds : round;
            }
            previous = round;
        }
    }
    return found;
}

/* Handles a miss on a getter that a loop has asked already, which means that its answers have gone
 * stale. It asks again for the remaining rounds of the innermost such loop that has more than one
 * left, and returns whether there was such a loop. */
static bool ask_again(const struct engine *engine, struct loops *loops, const struct call *missed)
{
    for (unsigned i = loops->depth; i--;) {
        struct loop *loop = &loops->stack[i];
        if (loop->reasks_left && loop_is_bound_to(loop, engine) && loop->batch &&
            loop->batch->compiled->round_ecalls & ecall_bit(missed->ecall->id)) {
            loop->reasks_left--;
            size_t round = round_to_resume_from(loop, missed);
            if (round + 1 < loop->n_rounds) {
                if (!loop->is_log_complete ||
                    !past_loops_ask_missing(loops, loop, round, loop->n_rounds)) {
                    ask_from(loops, loop, round);
                }
                return true;
            }
        }
    }
    return false;
}

/* If the missed call is a deferred one, it runs in the graph's transition. Otherwise it would be
 * queued just after that transition, and need a later one. */
bool asking_on_miss(struct engine *engine, struct loops *loops, struct call *missed)
{
    return asking_start_pending(engine, loops, missed->ecall->is_deferred ? missed : NULL) ||
           (missed->ecall->cache && missed->is_copyable && ask_again(engine, loops, missed));
}

void asking_end(const struct loops *loops, struct loop *loop)
{
    if (loop->is_log_complete && loop->n_rounds >= MIN_ROUNDS_TO_KEEP) {
        past_loops_keep(loops, loop);
    } else {
        batch_release(loop->batch);
    }
}
