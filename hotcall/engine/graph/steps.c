/* The steps that the engine adds to a graph to log its calls, and the hotcall_step_ functions that
 * a front end's callbacks use. All of these run while a graph is built, with the engine's lock; the
 * steps that they add run later, inside the enclave. */
#include "compiled_graph.h"

static struct builder *builder_of(struct hotcall_graph *graph)
{
    return (struct builder *)graph;
}

void step_set_state(struct builder *builder, unsigned state, hotcall_value value)
{
    struct hotcall_graph *graph = &builder->graph;
    hotcall_graph_put(graph, (hotcall_list){LIST_STATE}, hotcall_constant_(graph, state), value);
}

/* Adds a step that moves the output cursor back over the trailing zeroes of a getter's output, and
 * returns whether it did. The next output then starts where those zeroes did, which keeps a loop's
 * outputs in the processor's cache. Only the newest output can be trimmed, and only once. */
static bool trim_output(struct builder *builder, const struct ecall *ecall,
                        const hotcall_value *words)
{
    EACH_BIT (word, builder->last_output.index ? ecall->outputs & ~ecall->inputs : 0) {
        if (words[word].index == builder->last_output.index) {
            hotcall_graph_trim(&builder->graph, (hotcall_list){LIST_OUTPUTS},
                               hotcall_value_(OUTPUT_AT), builder->last_output_words);
            builder->last_output = ZERO;
            return true;
        }
    }
    return false;
}

/* Adds a step that appends the `n` values of `record` to the log, with `tag` as the first. */
static void append(struct builder *builder, uint64_t tag, hotcall_value *record, size_t n)
{
    struct hotcall_graph *graph = &builder->graph;
    record[0] = hotcall_constant_(graph, tag);
    hotcall_graph_append(graph, (hotcall_list){LIST_LOG}, hotcall_value_(LOG_AT), record, n);
    builder->compiled.log_words[builder->repeat] += n;
}

/* Adds the steps that log a getter's answer. If the getter's bridge fails, the graph goes on and
 * logs nothing, because the program may never make that call. */
static void log_getter(struct builder *builder, const struct ecall *ecall, uint64_t tag,
                       hotcall_value *record)
{
    struct hotcall_graph *graph = &builder->graph;
    size_t n = 1U + ecall->n_words;
    bool has_bridge = ecall->inputs | ecall->outputs;
    hotcall_value status = has_bridge ? hotcall_graph_status(graph, record[1]) : ZERO;
    if ((tag & TAG_KIND) == RECORD_ASKED_IN_ROUND) {
        record[n++] = builder->round;
    }
    if (trim_output(builder, ecall, record + 1)) {
        record[n++] = hotcall_value_(OUTPUT_AT);
        tag |= TAG_TRIMMED;
    }
    if (has_bridge) {
        hotcall_graph_if(graph, status, HOTCALL_EQ, ZERO);
    }
    append(builder, tag, record, n);
    if (has_bridge) {
        hotcall_graph_end(graph);
    }
}

/* Adds the getters of each of the trigger's prefetches that is still on. */
static void add_getters(struct builder *builder, const struct ecall *trigger,
                        const hotcall_value *words, bool is_own)
{
    enum repeat repeat = builder->repeat;
    unsigned owner = builder->owner;
    hotcall_value round = builder->round;
    builder->round = ZERO;
    builder->is_after_own = is_own;
    for (const struct prefetch *each = trigger->prefetches; each; each = each->next) {
        if (is_on(builder->engine, each->owner)) {
            builder->owner = each->owner;
            each->build(&builder->graph, words, each->context);
            builder->repeat = repeat;
        }
    }
    builder->owner = owner;
    builder->round = round;
}

/* Records in the compiled graph that its rounds ask or make this ECall. */
static void note_ahead(struct builder *builder, const struct ecall *ecall, bool is_made)
{
    struct compiled_graph *compiled = &builder->compiled;
    if (!builder->is_past_first_call && builder->graph.depth == 1) {
        compiled->first_round_ecall = (int)ecall->id;
    }
    builder->is_past_first_call = true;
    compiled->round_ecalls |= ecall_bit(ecall->id);
    if (is_made) {
        /* Only the log will show which entries the call made stale, so the caches that it affects
         * must not answer while the graph runs. */
        compiled->makes_ahead = true;
        compiled->suspends |= ecall->changes;
    }
}

void step_log(struct builder *builder, enum record_kind kind)
{
    struct hotcall_graph *graph = &builder->graph;
    struct compiled_graph *compiled = &builder->compiled;
    const struct hotcall_node *call = last_node(graph);
    if (graph->broken || !require(graph, call->function < builder->engine->n_ecalls)) {
        return;
    }
    const struct ecall *ecall = &builder->engine->ecalls[call->function];
    if (!require(graph, ecall->fits_runtime)) {
        return;
    }
    hotcall_value record[1 + MAX_WORDS + 2], *words = record + 1;
    for (unsigned word = 0; word < ecall->n_words; word++) {
        words[word].index = word ? call->in[word - 1] : call->target;
    }
    uint64_t tag =
        (uint64_t)ecall->id << TAG_ID_SHIFT | (uint64_t)builder->owner << TAG_OWNER_SHIFT | kind;
    if (kind == RECORD_MADE || kind == RECORD_ASKED_IN_ROUND) {
        note_ahead(builder, ecall, kind == RECORD_MADE);
    }
    if (kind >= RECORD_ASKED) {
        log_getter(builder, ecall, tag, record);
        return;
    }

    append(builder, tag, record, kind == RECORD_MADE ? 1U + ecall->n_words : 2);
    compiled->changes |= ecall->changes;
    compiled->suspends |= kind == RECORD_OWN ? ecall->changes_by_result : 0;
    compiled->allows_deferral &= kind == RECORD_QUEUED || ecall->allows_deferral;
    bool wants_getters = !compiled->key.omits_getters && !ecall->is_resting;
    if (wants_getters && (kind != RECORD_MADE || ecall->destroyer)) {
        add_getters(builder, ecall, words, kind == RECORD_OWN);
    }
}

void hotcall_step_asked(struct hotcall_graph *graph)
{
    struct builder *builder = builder_of(graph);
    step_log(builder, builder->round.index ? RECORD_ASKED_IN_ROUND : RECORD_ASKED);
}

void hotcall_step_made(struct hotcall_graph *graph)
{
    step_log(builder_of(graph), RECORD_MADE);
}

void hotcall_step_suggestion(struct hotcall_graph *graph, uint64_t id)
{
    struct builder *builder = builder_of(graph);
    builder->compiled.owner = builder->owner = owner_of(builder->engine, id);
}

hotcall_value hotcall_step_output(struct hotcall_graph *graph, size_t size)
{
    enum { PAIR = 2 * sizeof(uint64_t) }; /* whole pairs of words keep each output aligned */
    struct builder *builder = builder_of(graph);
    size_t n = require(graph, size <= MAX_BUFFER) ? (size + PAIR - 1) / PAIR * 2 : 0;
    hotcall_value at = hotcall_value_(OUTPUT_AT);
    builder->last_output = hotcall_graph_at(graph, (hotcall_list){LIST_OUTPUTS}, at);
    builder->last_output_words = hotcall_constant_(graph, n);
    hotcall_graph_compute(graph, at, HOTCALL_OP_ADD, builder->last_output_words, 0);
    last_node(graph)->target = OUTPUT_AT;
    graph->unnamed = 0;
    builder->compiled.output_words[builder->repeat] += n;
    return builder->last_output;
}

hotcall_value hotcall_step_latest(struct hotcall_graph *graph, unsigned slot)
{
    const uint64_t *latest = builder_of(graph)->engine->latest;
    hotcall_list list = hotcall_graph_list(graph, latest, HOTCALL_MAX_WATCHED, sizeof *latest);
    return hotcall_graph_get(graph, list, hotcall_constant_(graph, slot));
}

/* The size of the graph's outputs depends on this value, so the value is built in, and
 * note_latest() has the graph rebuilt when it changes. A size too large for any cache becomes 0,
 * for which the program is unlikely to ask. */
uint64_t hotcall_step_latest_size(struct hotcall_graph *graph, unsigned slot)
{
    struct engine *engine = builder_of(graph)->engine;
    if (!require(graph, slot < HOTCALL_MAX_WATCHED)) {
        return 0;
    }
    engine->size_slots |= (uint64_t)1 << slot;
    return engine->latest[slot] <= MAX_BUFFER ? engine->latest[slot] : 0;
}

hotcall_value hotcall_step_rounds(struct hotcall_graph *graph)
{
    struct builder *builder = builder_of(graph);
    builder->repeat = REPEAT_ROUNDS;
    return builder->round = hotcall_graph_for_each(graph, hotcall_value_(N_ROUNDS));
}

/* A batch reserves memory only for the elements of one list, which must be an output of the own
 * call. For any other list, such as that of a queued trigger, the loop runs zero times. */
hotcall_value hotcall_step_elements(struct hotcall_graph *graph, unsigned word, size_t width,
                                    hotcall_value count, size_t most)
{
    struct builder *builder = builder_of(graph);
    struct compiled_graph *compiled = &builder->compiled;
    hotcall_value n = hotcall_constant_(graph, 0);
    builder->repeat = REPEAT_NEVER;
    if (builder->is_after_own && !compiled->list_word && word < compiled->key.own->n_words &&
        compiled->key.own->outputs >> word & 1) {
        builder->repeat = REPEAT_ELEMENTS;
        compiled->list_word = (uint8_t)word;
        compiled->element_width = width;
        compiled->most_elements = most;
        graph->lists[LIST_ELEMENTS].width = width;
        n = hotcall_value_(N_ELEMENTS);
        hotcall_graph_if(graph, count, HOTCALL_LT, n);
        hotcall_graph_set(graph, n, count);
        hotcall_graph_end(graph);
    }
    hotcall_value i = hotcall_graph_for_each(graph, n);
    hotcall_graph_type(graph, sizeof(int64_t) | HOTCALL_SIGNED); /* a negative count means 0 */
    hotcall_value element =
        hotcall_name_(graph, hotcall_graph_get(graph, (hotcall_list){LIST_ELEMENTS}, i));
    /* Elements that are 0 are skipped, because the bridge zeroes those that the call does not
     * fill. */
    hotcall_graph_if(graph, element, HOTCALL_EQ, ZERO);
    hotcall_graph_continue(graph);
    hotcall_graph_end(graph);
    return element;
}

void hotcall_step_stop(struct hotcall_graph *graph)
{
    struct builder *builder = builder_of(graph);
    builder->is_past_first_call = true; /* the graph may stop before any later call */
    step_set_state(builder, STATE_STOPPED, hotcall_constant_(graph, 1));
    hotcall_graph_break(graph);
}

void hotcall_step_given(struct hotcall_graph *graph)
{
    builder_of(graph)->compiled.is_reusable = false;
}

void *hotcall_step_copy(struct hotcall_graph *graph, const void *bytes, size_t size)
{
    struct builder *builder = builder_of(graph);
    hotcall_step_given(graph);
    if (!bytes || !require(graph, size <= MAX_BUFFER)) {
        return NULL;
    }
    struct copy *copy = allocator_alloc(&builder->engine->allocator, sizeof *copy + size);
    if (!require(graph, copy)) {
        return NULL;
    }
    copy->next = builder->compiled.copies;
    builder->compiled.copies = copy;
    return memcpy(copy->bytes, bytes, size);
}
