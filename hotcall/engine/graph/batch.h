/* A batch is one run of a graph, in one transition, together with the host memory that the enclave
 * fills during that run. */
#ifndef ENGINE_BATCH_H
#define ENGINE_BATCH_H

#include "compiled_graph.h"

struct batch {
    struct batch *next;
    struct engine *engine;
    struct compiled_graph *compiled;
    struct queue queue; /* the queued calls that the batch took from the engine */
    struct words bound; /* this run's copy of the graph's values and lists */
    struct words log, outputs;
    uint64_t state[N_STATES];            /* the enclave writes these words while the graph runs */
    size_t noted;                        /* how far log_note_ocall() has read the log */
    size_t last_tag;                     /* the position of the last tag that it found */
    struct held_ocall *held, *last_held; /* the OCalls that wait for the program (ocalls/held.c) */
    uint32_t account;                    /* is charged for the getters of the rounds */
    sgx_status_t status;
};

/* One record of the log, as log_read() decodes it. `words` points into the log. */
struct record {
    enum record_kind kind;
    struct ecall *ecall;
    unsigned owner;
    uint64_t *words;
    size_t round;
    const void *zeroes_from;   /* where the call's trimmed output ends, or NULL */
    bool is_followed_by_ocall; /* the next record's call made an OCall */
};

enum { FIRST_RECORD = 1 };

/* Decodes the record at `*at` and moves `*at` past it, or returns false at the log's end. The log
 * is zeroed before the run, so it shows how far a graph came even if the enclave crashed. */
INLINE bool log_read(const struct batch *batch, size_t *at, struct record *record)
{
    uint64_t *next = &batch->log.at[*at], tag = *next++;
    if (!tag) {
        return false;
    }
    *record = (struct record){
        .kind = tag & TAG_KIND,
        .ecall = &batch->engine->ecalls[tag >> TAG_ID_SHIFT],
        .owner = (uint32_t)tag >> TAG_OWNER_SHIFT,
        .words = next,
        .is_followed_by_ocall = tag & TAG_THEN_OCALL,
    };
    next += record->kind <= RECORD_OWN ? 1 : record->ecall->n_words;
    if (record->kind == RECORD_ASKED_IN_ROUND) {
        record->round = *next++;
    }
    if (tag & TAG_TRIMMED) {
        record->zeroes_from = &batch->outputs.at[*next++];
    }
    *at = (size_t)(next - batch->log.at);
    return true;
}

/* Returns whether the batch's queued calls have all run. Other threads poll this while the batch is
 * still in the enclave. */
INLINE bool batch_has_flushed(const struct batch *batch)
{
    return __atomic_load_n(&batch->state[STATE_FLUSHED], __ATOMIC_ACQUIRE);
}

/* ---- batch.c ---- */

/* Runs the queued calls, `call` and their getters in one graph. Returns false if the graph did not
 * get as far as `call`, which the caller must then make in another way. */
bool batch_make_call(struct engine *engine, struct call *call);
/* Makes the queued calls. Those that find no TCS stay in the queue. */
sgx_status_t batch_flush(struct engine *engine);
/* Runs the queued calls and then a loop's rounds, and returns the batch, which the caller must
 * release. Returns NULL if the rounds did not begin. Unless `first` is negative, the graph runs
 * only if its rounds are sure to begin with that ECall. */
struct batch *batch_run_rounds(struct engine *engine, const struct rounds *rounds, int first);
/* Wipes a batch, and keeps its memory for reuse. */
void batch_release(struct batch *batch);

/* ---- log.c ---- */

/* Marks in the log that a call made an OCall. Its record is to begin at `position`, or for SIZE_MAX
 * at the log's end, where `noted` then is. The thread that runs the OCall calls this without the
 * lock; the graph no longer writes the records before that position. */
void log_note_ocall(struct batch *batch, size_t position);
size_t log_count_queued(const struct batch *batch);
/* Applies each record of a batch that has returned. Returns whether the own call is among them. */
bool log_apply(struct batch *batch, struct call *call, facts changed_by_others);
/* Wipes a batch's results and outputs once they are in the caches, and keeps the arguments. An
 * answer may be a secret, and should not outlive its cache entry. */
void log_wipe_answers(struct batch *batch);

#endif
