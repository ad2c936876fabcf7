/* Runs a bundle's graph ahead of the program's own loop or sequence.
 *
 * The program first gathers the arguments of each round. Then it calls hotcall_ahead_begin(), which
 * pushes a `struct loop` on a stack that belongs to the thread; a sequence is pushed the same way.
 * The program's code then runs unchanged, and its ECalls are answered from what the graph did:
 * asking.c has the graphs that fill caches, and making.c those whose answers wait in the log. */
#ifndef ENGINE_LOOPS_H
#define ENGINE_LOOPS_H

#include "../graph/batch.h"

enum { MAX_LOOP_DEPTH = 8 };

struct loop {
    uint64_t serial, interface;
    sgx_enclave_id_t eid; /* 0 stands for the enclave of the thread's next call */
    struct rounds_callback callback;
    enum hotcall_form form;
    bool only_if_alone; /* the graph may run only if no other thread or process could notice */
    size_t offset, n_rounds, round_size; /* where the loop's rounds lie in the thread's `rounds` */
    size_t snapshots_start, snapshots_end; /* where its snapshots lie in the thread's `snapshots` */

    /* These are set when the graph first runs. If the engine's generation has changed since, the
     * enclave has ended and `batch` points to freed memory. */
    struct engine *engine;
    uint64_t generation;
    struct batch *batch;
    size_t first_round, end_round; /* the range of rounds that `batch` covers */

    uint32_t account;     /* NO_ACCOUNT unless the loop only asks, and has been bound */
    unsigned reasks_left; /* how many more cache misses may make the graph run again */
    bool is_log_complete; /* the batch's log has every call that the rounds would ask again */
    size_t next_record;   /* where in the log to look for the next call that was made ahead */
};

/* A thread's stack of loops, followed by their rounds. It is a memory mapping of its own, which may
 * move when it grows, so no pointer into it survives hotcall_ahead_gather(). */
struct loops {
    size_t mapped; /* the size of the whole mapping */
    size_t used;   /* the bytes of `rounds` that belong to the loops on the stack */
    size_t n_gathered, gathered_size; /* the rounds after `used`, which no loop has taken yet */
    /* The snapshots have a mapping that never moves, since rounds point into it. The first
     * `snapshots_taken` bytes belong to the loops on the stack, and the rest to gathered rounds. */
    char *snapshots;
    size_t snapshots_taken, snapshots_used;
    struct call *trailing_call; /* the program's call that is to follow the graph being started */
    unsigned depth;
    uint64_t last_serial;
    struct loop stack[MAX_LOOP_DEPTH];
    _Alignas(max_align_t) char rounds[];
};

static inline struct loop *innermost(struct loops *loops)
{
    return &loops->stack[loops->depth - 1];
}

/* Returns whether the loop's graph makes calls that have effects, rather than only asking. */
static inline bool is_making(const struct loop *loop)
{
    return loop->form >= HOTCALL_MAKING;
}

/* Returns whether the loop is bound to this engine, and the engine still has the same enclave. */
static inline bool loop_is_bound_to(const struct loop *loop, const struct engine *engine)
{
    return loop->engine == engine && loop->generation == engine->generation;
}

static inline bool is_snapshot(const struct loops *loops, const struct loop *loop, uint64_t address)
{
    uint64_t offset = address - (uintptr_t)loops->snapshots;
    return offset >= loop->snapshots_start && offset < loop->snapshots_end;
}

/* ---- loops.c ---- */

/* Binds a loop to an engine. Returns false if the loop is bound already, or is meant for another
 * interface or enclave. */
bool loop_bind(struct loop *loop, struct engine *engine);
/* Returns the loop's rounds from round `first` to the end. */
struct rounds loop_rounds(const struct loops *loops, const struct loop *loop, size_t first);
/* Runs up to HOTCALL_BATCH rounds, from round `first` on, and replaces the loop's batch with the
 * new one, or with NULL if the graph did not run. `first_ecall` is as for batch_run_rounds(). */
void loop_run(const struct loops *loops, struct loop *loop, size_t first, int first_ecall);
/* Removes the innermost loop and wipes its rounds. The caller has released the loop's batch, and
 * need not hold the lock. */
void loops_pop(struct loops *loops);
/* Notes that an ECall of this thread went straight to the uRTS. The lock is not held. */
void loops_note_bypass(void);
/* Unmaps the loops of a thread that is ending. The lock is not held. */
void loops_free(void);

/* ---- asking.c ---- */

/* Runs the graph of each asking loop that is meant for this engine and has not run yet. Returns
 * whether there was such a loop. `trailing_call`, unless NULL, may be made in the last graph's
 * transition, which then sets its `ran_after_rounds`. */
bool asking_start_pending(struct engine *engine, struct loops *loops, struct call *trailing_call);
/* Gives the thread's loops a chance to ask ahead, because no cache answered the call `missed`.
 * Returns true if a graph may have run, so that the cache is worth another look. */
bool asking_on_miss(struct engine *engine, struct loops *loops, struct call *missed);
/* Releases the batch of a loop that has ended, or keeps it in case the same loop comes again. */
void asking_end(const struct loops *loops, struct loop *loop);

/* ---- past_loops.c ---- */

/* Remembers the rounds of a loop that has ended, and takes ownership of its batch. */
void past_loops_keep(const struct loops *loops, struct loop *loop);
/* Gives the loop the batch of an earlier loop that had the same graph and the same rounds. Returns
 * false if no such loop is remembered. */
bool past_loops_adopt(const struct loops *loops, struct loop *loop);
/* Runs the graph for only those rounds, from `first` on, that lack an answer in the caches. Returns
 * false, and asks nothing, if there are more than `most` of them or memory has run out. */
bool past_loops_ask_missing(const struct loops *loops, const struct loop *loop, size_t first,
                            size_t most);

/* ---- making.c ---- */

/* Answers the program's call from the calls that the innermost loop's graph made ahead. That loop
 * is_making(). Returns false if the call must be dispatched as usual. It may pop the loop. */
bool making_answer(struct engine *engine, struct loops *loops, struct call *call);
/* Runs the first batch of the innermost loop. It pops the loop if the graph did not run, or if it
 * is a sequence that left no answers. */
void making_start(struct engine *engine, struct loops *loops, int first_ecall);
/* Undoes the calls that were made ahead and that the program never came to, and releases the batch.
 * It aborts the program if such a call cannot be undone. */
void making_end(struct loop *loop);

#endif
