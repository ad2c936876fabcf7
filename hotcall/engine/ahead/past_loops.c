/* A program may run a loop over the same rounds again while the caches still hold most of its
 * answers. So the engine remembers what the last few loops asked, and runs such a loop's graph only
 * for the rounds whose answers have gone. */
#include "../cache/cache.h"
#include "loops.h"

enum { N_PAST_LOOPS = 4 };

struct past_loop {
    struct rounds rounds; /* `at` points to the engine's own copy of the rounds */
    struct batch *batch;  /* its log lists the getters that each round asked */
};

static void forget(struct engine *engine, struct past_loop *past)
{
    allocator_free(&engine->allocator, (void *)past->rounds.at);
    *past = (struct past_loop){0};
}

void past_loops_keep(const struct loops *loops, struct loop *loop)
{
    struct engine *engine = loop->engine;
    struct rounds rounds = loop_rounds(loops, loop, 0);
    if (!engine->past_loops) {
        engine->past_loops =
            allocator_alloc(&engine->allocator, N_PAST_LOOPS * sizeof(struct past_loop));
    }
    struct past_loop *past = engine->past_loops;
    char *copy = past ? allocator_alloc(&engine->allocator, rounds.n * rounds.size) : NULL;
    if (!copy) {
        batch_release(loop->batch);
        return;
    }
    /* The table is ordered newest first. Replace the entry of the same graph, a free entry, or else
     * the oldest. */
    size_t i = 0;
    while (i < N_PAST_LOOPS - 1 && past[i].batch &&
           !is_same_callback(past[i].rounds.callback, rounds.callback)) {
        i++;
    }
    if (past[i].batch) {
        batch_release(past[i].batch);
        forget(engine, &past[i]);
    }
    memmove(&past[1], &past[0], i * sizeof *past);
    rounds.at = memcpy(copy, rounds.at, rounds.n * rounds.size);
    past[0] = (struct past_loop){rounds, loop->batch};
}

bool past_loops_adopt(const struct loops *loops, struct loop *loop)
{
    struct rounds rounds = loop_rounds(loops, loop, 0);
    for (size_t i = 0; loop->engine->past_loops && i < N_PAST_LOOPS; i++) {
        struct past_loop *past = &loop->engine->past_loops[i];
        if (past->batch && is_same_callback(past->rounds.callback, rounds.callback) &&
            past->rounds.n == rounds.n &&
            !memcmp(past->rounds.at, rounds.at, rounds.n * rounds.size)) {
            loop->batch = past->batch;
            loop->is_log_complete = true;
            forget(loop->engine, past);
            return true;
        }
    }
    return false;
}

/* Returns whether the caches lack the answer for a logged getter. The getter's input buffers may
 * have been freed since, so one that has any cannot be looked up and counts as missing. */
static bool is_missing(const struct record *record)
{
    const struct ecall *ecall = record->ecall;
    return !ecall->cache || ecall->inputs || !cache_holds(ecall, record->words);
}

bool past_loops_ask_missing(const struct loops *loops, const struct loop *loop, size_t first,
                            size_t most)
{
    struct engine *engine = loop->engine;
    struct rounds all = loop_rounds(loops, loop, 0);
    char *chosen = allocator_alloc(&engine->allocator, all.n * all.size);
    size_t n = 0;
    struct record record;
    for (size_t at = FIRST_RECORD; chosen && n <= most && log_read(loop->batch, &at, &record);) {
        if (record.kind == RECORD_ASKED_IN_ROUND && record.round >= first && is_missing(&record)) {
            memcpy(chosen + n++ * all.size, all.at + record.round * all.size, all.size);
            first = record.round + 1; /* so that no round is chosen twice */
        }
    }
    bool is_done = chosen && n <= most;
    if (is_done && n) {
        struct rounds missing = all;
        missing.at = chosen;
        missing.n = n;
        struct batch *batch = batch_run_rounds(engine, &missing, -1);
        if (batch) {
            batch_release(batch);
        }
    }
    allocator_free(&engine->allocator, chosen);
    return is_done;
}
