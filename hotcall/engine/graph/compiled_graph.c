/* Builds the graph for a key, and keeps it in a small hash table for the next transition with the
 * same key. compiled_graph.h describes the parts of a graph. */
#include "compiled_graph.h"

#include "../cache/cache.h"

enum { PROBES = 4 };

/* Adds a step that reads the word at the queue's cursor, and moves the cursor `advance` words
 * on. */
static hotcall_value read_queue_word(struct hotcall_graph *graph, uint8_t advance)
{
    hotcall_value word =
        hotcall_graph_get(graph, (hotcall_list){LIST_QUEUE}, hotcall_value_(QUEUE_AT));
    last_node(graph)->mode = advance;
    return word;
}

/* Adds the part that makes the queued calls: a loop over the queue's rows, with one branch for each
 * ECall in `kinds`. The last branch needs no test. */
static void add_queue(struct builder *builder, uint64_t kinds)
{
    struct hotcall_graph *graph = &builder->graph;
    hotcall_graph_for_each(graph, hotcall_value_(N_QUEUED));
    hotcall_value id = read_queue_word(graph, ROW_WORDS + 1);
    builder->repeat = REPEAT_QUEUED;
    EACH_BIT (bit, kinds) {
        const struct ecall *ecall = builder->engine->deferred[bit];
        bool is_last = kinds >> bit == 1;
        if (!is_last) {
            hotcall_graph_if(graph, id, HOTCALL_EQ, hotcall_constant_(graph, ecall->id));
        }
        hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
        for (unsigned word = 1; word < ecall->n_words; word++) {
            arguments[word - 1] = read_queue_word(graph, 1);
        }
        hotcall_graph_call(graph, ecall->id, arguments, ecall->n_words - 1);
        step_log(builder, RECORD_QUEUED);
        if (!is_last) {
            hotcall_graph_continue(graph);
            hotcall_graph_end(graph);
        }
    }
    hotcall_graph_end(graph);
    builder->repeat = REPEAT_ONCE;
    step_set_state(builder, STATE_FLUSHED, hotcall_value_(LOG_AT));
}

static void add_own(struct builder *builder, const struct ecall *own)
{
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    for (unsigned word = 1; word < own->n_words; word++) {
        arguments[word - 1] = hotcall_value_(OWN_ARGUMENTS + word - 1);
    }
    hotcall_graph_call(&builder->graph, own->id, arguments, own->n_words - 1);
    step_log(builder, RECORD_OWN);
}

/* Returns whether any node from `first_node` on uses a call's result, other than to log it. */
static bool depends_on_results(const struct hotcall_graph *graph, size_t first_node)
{
    bool is_result[HOTCALL_MAX_VALUES] = {0}, is_used[HOTCALL_MAX_VALUES] = {0};
    for (size_t i = first_node; i < graph->n_nodes; i++) {
        const struct hotcall_node *node = &graph->nodes[i];
        is_result[node->target] |= node->op == HOTCALL_OP_CALL;
        for (size_t k = 0; k < sizeof node->in && node->op != HOTCALL_OP_APPEND; k++) {
            is_used[node->in[k]] = true;
        }
    }
    for (size_t value = 0; value < graph->n_values; value++) {
        if (is_result[value] && is_used[value]) {
            return true;
        }
    }
    return false;
}

/* Adds the part that runs a loop's rounds, through the front end's callback. */
static void add_rounds(struct builder *builder, const struct rounds *rounds)
{
    struct hotcall_graph *graph = &builder->graph;
    size_t first_node = graph->n_nodes;
    rounds->callback.build(graph, rounds->at, rounds->n, rounds->callback.context);
    builder->compiled.depends_on_results = depends_on_results(graph, first_node);
    builder->repeat = REPEAT_ONCE;
    /* The next run's rounds will lie elsewhere, so a list that points into the first round is kept
     * as an offset. bind() adds the address back for each run. */
    for (size_t i = N_FIXED_LISTS; i < graph->n_lists; i++) {
        uint64_t offset = graph->lists[i].address - (uintptr_t)rounds->at;
        if (offset < rounds->size) {
            graph->lists[i].address = offset;
            builder->compiled.round_lists |= (uint64_t)1 << i;
        }
    }
}

static void begin(struct builder *builder, const struct graph_key *key)
{
    struct hotcall_graph *graph = &builder->graph;
    builder->compiled = (struct compiled_graph){
        .key = *key,
        .version = builder->engine->graphs_version,
        .is_reusable = true,
        /* A graph with only queued calls is a flush. Its caller needs the queue to be empty
         * afterwards, so nothing may be deferred while it runs. */
        .allows_deferral = key->own || key->callback.build,
        .first_round_ecall = -1,
    };
    builder->compiled.owner = builder->owner = owner_of(builder->engine, UINT64_MAX);
    builder->repeat = REPEAT_ONCE;
    builder->is_past_first_call = false;
    builder->round = builder->last_output = ZERO;

    hotcall_graph_init(graph);
    size_t n_values = OWN_ARGUMENTS + (key->own ? key->own->n_words - 1U : 0);
    while (graph->n_values < n_values) {
        hotcall_constant_(graph, 0);
    }
    graph->values[LOG_AT] = 1; /* word 0 is kept free for the first record's TAG_THEN_OCALL */
    while (graph->n_lists < N_FIXED_LISTS) {
        graph->lists[graph->n_lists++] = (struct hotcall_array){.width = sizeof(uint64_t)};
    }
    step_set_state(builder, STATE_BEGUN, hotcall_constant_(graph, 1));
}

static void free_copies(struct engine *engine, struct copy *copy)
{
    for (struct copy *next; copy; copy = next) {
        next = copy->next;
        allocator_free(&engine->allocator, copy);
    }
}

/* Copies the used part of the builder's graph into a block of its own. Returns NULL if memory has
 * run out. */
static struct compiled_graph *finish(struct builder *builder)
{
    struct hotcall_graph *graph = &builder->graph;
    size_t nodes = graph->n_nodes * sizeof *graph->nodes;
    size_t values = graph->n_values * sizeof *graph->values;
    size_t lists = graph->n_lists * sizeof *graph->lists;
    struct compiled_graph *compiled =
        allocator_alloc(&builder->engine->allocator, sizeof *compiled + nodes + values + lists);
    if (compiled) {
        char *next = (char *)(compiled + 1);
        *compiled = builder->compiled;
        compiled->is_broken = graph->broken || graph->depth;
        compiled->wire = (struct hotcall_program){
            memcpy(next, graph->nodes, nodes),
            memcpy(next + nodes, graph->values, values),
            memcpy(next + nodes + values, graph->lists, lists),
            graph->n_nodes,
            graph->n_values,
            graph->n_lists,
        };
    } else {
        free_copies(builder->engine, builder->compiled.copies);
    }
    explicit_bzero(graph->values, values);
    return compiled;
}

static struct compiled_graph *build(struct builder *builder, const struct graph_key *key,
                                    const struct rounds *rounds)
{
    begin(builder, key);
    if (key->queued) {
        add_queue(builder, key->queued);
    }
    if (rounds) {
        add_rounds(builder, rounds);
    }
    if (key->own) {
        add_own(builder, key->own);
    }
    if (builder->last_output_words.index) {
        step_set_state(builder, STATE_OUTPUT_END, hotcall_value_(OUTPUT_AT));
        builder->last_output_words = ZERO;
    }
    return finish(builder);
}

static bool is_same_key(const struct graph_key *a, const struct graph_key *b)
{
    return a->queued == b->queued && a->own == b->own &&
           is_same_callback(a->callback, b->callback) && a->omits_getters == b->omits_getters;
}

/* Returns the table's slot for a key: the slot that holds its graph, a free slot, or else one whose
 * graph is to be evicted. */
static struct compiled_graph **slot_for(struct builder *builder, const struct graph_key *key)
{
    uintptr_t callback = (uintptr_t)key->callback.build + (uintptr_t)key->callback.context;
    uint64_t hash = mix(key->queued, (uintptr_t)key->own + callback);
    for (size_t i = 0; i < PROBES; i++) {
        struct compiled_graph **slot = &builder->kept[(hash + i) % N_KEPT_GRAPHS];
        if (!*slot || is_same_key(&(*slot)->key, key)) {
            return slot;
        }
    }
    return &builder->kept[hash % N_KEPT_GRAPHS];
}

struct compiled_graph *compiled_graph_acquire(struct engine *engine, const struct graph_key *key,
                                              const struct rounds *rounds)
{
    if (!engine->builder) {
        if (!(engine->builder = allocator_alloc(&engine->allocator, sizeof *engine->builder))) {
            return NULL;
        }
        engine->builder->engine = engine;
    }
    struct compiled_graph **slot = slot_for(engine->builder, key), *compiled = *slot;
    if (!compiled || !is_same_key(&compiled->key, key) ||
        compiled->version != engine->graphs_version) {
        if (!(compiled = build(engine->builder, key, rounds))) {
            return NULL;
        }
        if (compiled->is_reusable) {
            compiled_graph_release(engine, *slot);
            *slot = compiled;
            compiled->n_users++;
        }
    }
    compiled->n_users++;
    if (compiled->is_broken) {
        compiled_graph_release(engine, compiled);
        return NULL;
    }
    return compiled;
}

void compiled_graph_release(struct engine *engine, struct compiled_graph *compiled)
{
    if (compiled && !--compiled->n_users) {
        free_copies(engine, compiled->copies);
        allocator_free(&engine->allocator, compiled);
    }
}
