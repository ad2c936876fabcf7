/* The graphs that the engine builds. A graph is compiled once for each combination of queued
 * ECalls, loop and own call, and is then run many times. Only some of its values and the addresses
 * of its lists differ from run to run.
 *
 * A graph has up to three parts, which run in this order: the queued calls, the rounds of a loop,
 * and the "own call", which is the ECall that the program is waiting for. The graph writes what its
 * calls returned to a log in the host's memory, and log.c reads that log afterwards. */
#ifndef ENGINE_COMPILED_GRAPH_H
#define ENGINE_COMPILED_GRAPH_H

#include "../../common/mailbox.h"
#include "../../untrusted/builder.h"
#include "../call.h"

/* The front end's callback that adds a loop's rounds to a graph. Both members are NULL for a graph
 * without a loop. */
struct rounds_callback {
    hotcall_ahead *build;
    const void *context;
};

static inline bool is_same_callback(struct rounds_callback a, struct rounds_callback b)
{
    return a.build == b.build && a.context == b.context;
}

/* Says which parts a graph has. Transitions with equal keys can run the same compiled graph. */
struct graph_key {
    uint64_t queued;   /* the set of ECalls in the queue, by their queue_bit */
    struct ecall *own; /* the call that the program is waiting for, or NULL */
    struct rounds_callback callback;
    bool omits_getters; /* the prefetches of the graph's calls are left out */
};

/* The arguments that a thread has gathered for a loop: `n` rounds of `size` bytes each. */
struct rounds {
    struct rounds_callback callback;
    const char *at;
    size_t n, size;
    struct call *trailing_call; /* the program's call that runs after the rounds, or NULL */
    uint32_t account;
};

/* Every graph begins with these values. The first three are cursors into the log, the outputs and
 * the queue's rows. The own call's arguments start at OWN_ARGUMENTS. */
enum {
    LOG_AT = POSITION_VALUE,
    OUTPUT_AT,
    QUEUE_AT,
    N_QUEUED,
    N_ROUNDS,
    N_ELEMENTS,
    OWN_ARGUMENTS
};
/* Every graph begins with these lists, which batch.c points at each run's memory. */
enum { LIST_LOG, LIST_OUTPUTS, LIST_STATE, LIST_QUEUE, LIST_ELEMENTS, N_FIXED_LISTS };
/* The enclave reports a graph's progress in these words of LIST_STATE. */
enum {
    STATE_BEGUN,      /* the runtime accepted the graph, and started it */
    STATE_FLUSHED,    /* all the queued calls have run, and their records end here */
    STATE_STOPPED,    /* the loop ended early, at hotcall_step_stop() */
    STATE_OUTPUT_END, /* how many words of LIST_OUTPUTS were used */
    N_STATES,
};

/* Each call that succeeds appends a record to the log: a tag, and then the call's result. The
 * record of a getter, or of a call that is made ahead, continues with the call's arguments. */
enum record_kind {
    RECORD_QUEUED = 1,     /* a deferred call */
    RECORD_OWN,            /* the call that the program is waiting for */
    RECORD_MADE,           /* a call that was made ahead of the program's code */
    RECORD_ASKED,          /* a getter of a prefetch */
    RECORD_ASKED_IN_ROUND, /* a getter of a loop; the round's number follows its arguments */
};
/* A tag holds the record's kind, two flags, the suggestion's tally index and the ECall's id. */
enum {
    TAG_KIND = 7,
    TAG_TRIMMED = 8, /* the last output lost its trailing zeroes; a final word says where it ends */
    TAG_THEN_OCALL = 16, /* set by the host if the call of the next record made an OCall */
    TAG_OWNER_SHIFT = 8,
    TAG_ID_SHIFT = 32,
};

/* Says how often a part of a graph runs: once, or for each queued call, list element or round. A
 * batch sizes its log and its outputs from these counts. */
enum repeat { REPEAT_ONCE, REPEAT_QUEUED, REPEAT_ELEMENTS, REPEAT_ROUNDS, REPEAT_NEVER, N_REPEATS };

struct compiled_graph {
    struct graph_key key;
    uint64_t version; /* the engine's graphs_version when the graph was built */
    unsigned n_users; /* one for each batch that holds the graph, and one for the builder's table */
    bool is_broken;   /* the graph is too large, or the enclave's runtime refused it */
    bool is_reusable; /* no data of a particular run is built into the graph */
    bool allows_deferral;    /* other threads may defer calls while the graph runs */
    bool depends_on_results; /* which calls the rounds make depends on a call's result */
    bool makes_ahead;  /* the graph makes calls whose answers the program will take from the log */
    uint8_t list_word; /* the own call's output list whose elements have getters, or 0 */
    unsigned owner;    /* the suggestion that the rounds count towards */
    int first_round_ecall; /* the ECall with which the first round is sure to begin, or -1 */
    facts changes, suspends;
    uint64_t round_ecalls;               /* the set of ECalls in the rounds, by their ecall_bit() */
    size_t most_elements, element_width; /* of the list at `list_word` */
    /* These give the most words that one repetition of each part adds to the log and the
     * outputs. */
    size_t log_words[N_REPEATS], output_words[N_REPEATS];
    uint64_t round_lists; /* the set of lists whose `address` is an offset into the first round */
    struct copy *copies;
    struct hotcall_program wire; /* each run starts from a copy of these values and lists */
};

/* A buffer that hotcall_step_copy() copied for a graph. It is freed together with the graph. */
struct copy {
    struct copy *next;
    _Alignas(max_align_t) char bytes[];
};

enum { N_KEPT_GRAPHS = 128 };

/* An engine builds one graph at a time, under its lock, so it needs only one builder. */
struct builder {
    struct hotcall_graph graph; /* must come first: builder_of() casts a pointer to it */
    struct engine *engine;
    struct compiled_graph compiled; /* the graph that is being built */
    enum repeat repeat;             /* how often the steps that are being added will run */
    unsigned owner;                 /* the suggestion that those steps count towards */
    bool is_after_own; /* the getters that are being added have the own call as their trigger */
    bool is_past_first_call; /* no further step can be the first call of the rounds */
    hotcall_value round;     /* the index of the loop over the rounds, or ZERO */
    hotcall_value last_output, last_output_words; /* the newest output's address and length */
    struct compiled_graph *kept[N_KEPT_GRAPHS];   /* a hash table, by graph_key */
};

/* Ids that differ by a multiple of 64 share a bit, so a set of these bits may hold false
 * members. */
static inline uint64_t ecall_bit(unsigned id)
{
    return (uint64_t)1 << id % 64;
}

/* ---- compiled_graph.c ---- */

/* Returns the graph for a key, and builds it if need be. Returns NULL if the graph is broken or
 * memory has run out. `rounds` is NULL for a graph without a loop. The caller must release the
 * graph. */
struct compiled_graph *compiled_graph_acquire(struct engine *engine, const struct graph_key *key,
                                              const struct rounds *rounds);
void compiled_graph_release(struct engine *engine, struct compiled_graph *compiled);

/* ---- steps.c ---- */

/* Adds the steps that log the call which was just added to the graph. If that call is a trigger, it
 * also adds the getters of its prefetches. */
void step_log(struct builder *builder, enum record_kind kind);
void step_set_state(struct builder *builder, unsigned state, hotcall_value value);

#endif
