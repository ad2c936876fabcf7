/* Builds a trip's graph, in which every call also writes itself into the log. */
#include "../untrusted/builder.h"
#include "trip.h"

static struct hotcall_trip *trip_of(struct hotcall_graph *graph)
{
    return (struct hotcall_trip *)graph;
}

INLINE hotcall_value number(struct hotcall_graph *graph, uint64_t value)
{
    return hotcall_constant_(graph, value);
}

static void set_state(struct hotcall_trip *trip, unsigned which, hotcall_value value)
{
    hotcall_graph_put(&trip->graph, trip->state_list, number(&trip->graph, which), value);
}

/* An output is often far larger than what is written to it. If the next room begins where this
 * one's zeroes do, a loop's rooms stay in the processor's cache. Only a room that has no name can
 * be cut short, since nothing else in the graph refers to it. */
static bool trim_room(struct hotcall_trip *trip, const struct ecall *ecall,
                      const hotcall_value *words)
{
    EACH_WORD(word, trip->last_room.index ? ecall->output_mask & ~ecall->input_mask : 0)
    {
        if (words[word].index == trip->last_room.index) {
            hotcall_graph_trim(&trip->graph, trip->room_list, trip->room_at, trip->last_room_words);
            trip->last_room = ZERO;
            return true;
        }
    }
    return false;
}

/* For the call that was just added. */
static void log_call(struct hotcall_trip *trip, enum kind kind)
{
    struct hotcall_graph *graph = &trip->graph;
    if (graph->broken) {
        return;
    }
    const struct hotcall_node *call = last_node(graph);
    const struct ecall *ecall = &trip->rules->ecalls[call->function];
    if (!require(graph, ecall->fits)) {
        return;
    }
    hotcall_value entry[1 + MAX_WORDS + 2], *words = entry + 1;
    size_t n = 1 + ecall->n_words;
    for (unsigned word = 0; word < ecall->n_words; word++) {
        words[word].index = word ? call->in[word - 1] : call->target;
    }
    if (kind == ASKED_AHEAD) {
        entry[n++] = trip->round;
    }
    bool is_trimmed = (kind == ASKED || kind == ASKED_AHEAD) && trim_room(trip, ecall, words);
    if (is_trimmed) {
        entry[n++] = trip->room_at;
    }
    entry[0] = number(graph, (uint64_t)ecall->id << ID_SHIFT | (is_trimmed ? TRIMMED : 0) | kind);
    hotcall_graph_append(graph, trip->log_list, trip->log_at, entry, n);
    trip->log.n += trip->rounds * n;
    trip->asks |= kind == ASKED_AHEAD ? bit_for(ecall->id) : 0;
    trip->writes |= ecall->writes;
    if (kind == MADE && require(graph, trip->n_makes < MAX_MAKES)) {
        trip->makes[trip->n_makes++] = ecall->id;
    }
    if (ecall->after && (kind == QUEUED || kind == OWN || (kind == MADE && ecall->destroyer))) {
        size_t rounds = trip->rounds;
        ecall->after(graph, words);
        trip->rounds = rounds;
    }
}

void hotcall_trip_asked(struct hotcall_graph *graph)
{
    log_call(trip_of(graph), trip_of(graph)->round.index ? ASKED_AHEAD : ASKED);
}

void hotcall_trip_made(struct hotcall_graph *graph)
{
    log_call(trip_of(graph), MADE);
}

hotcall_value hotcall_trip_room(struct hotcall_graph *graph, size_t size)
{
    struct hotcall_trip *trip = trip_of(graph);
    size_t n = size / sizeof(uint64_t[2]) * 2 + (size % sizeof(uint64_t[2]) ? 2 : 0); /* aligned */
    trip->last_room = hotcall_graph_at(graph, trip->room_list, trip->room_at);
    trip->last_room_words = number(graph, n);
    hotcall_graph_compute(graph, trip->room_at, HOTCALL_OP_ADD, trip->last_room_words, 0);
    last_node(graph)->target = trip->room_at.index;
    graph->unnamed = 0;
    trip->rooms.n += trip->rounds * n;
    return trip->last_room;
}

void *hotcall_trip_copy(struct hotcall_graph *graph, const void *bytes, size_t size)
{
    bool is_sane = bytes && require(graph, size <= MAX_BUFFER);
    return is_sane ? hotcall_copy(&trip_of(graph)->queue, bytes, size) : NULL;
}

hotcall_value hotcall_trip_rounds(struct hotcall_graph *graph, size_t n)
{
    trip_of(graph)->rounds *= n;
    return trip_of(graph)->round = hotcall_graph_for_each(graph, number(graph, n));
}

/* A list's size is known only for the caller's own call. For any other, the loop is empty. */
hotcall_value hotcall_trip_elements(struct hotcall_graph *graph, unsigned word, size_t width,
                                    hotcall_value count, size_t most)
{
    struct hotcall_trip *trip = trip_of(graph);
    const uint64_t *own = trip->own;
    size_t n = own ? buffer_size(trip->own_ecall, own, word) / width : 0;
    n = n < most ? n : most;
    hotcall_value rounds = number(graph, n);
    hotcall_graph_if(graph, count, HOTCALL_LT, rounds);
    hotcall_graph_set(graph, rounds, count);
    hotcall_graph_end(graph);
    trip->rounds *= n;
    hotcall_list list =
        n ? hotcall_graph_list(graph, address_in(own[word]), n, width) : trip->state_list;
    hotcall_value i = hotcall_graph_for_each(graph, rounds);
    hotcall_graph_type(graph, sizeof(int64_t) | HOTCALL_SIGNED); /* a negative count is none */
    return hotcall_name_(graph, hotcall_graph_get(graph, list, i));
}

void hotcall_trip_stop(struct hotcall_graph *graph)
{
    set_state(trip_of(graph), STOPPED, number(graph, 1));
    hotcall_graph_break(graph);
}

static void add_call(struct hotcall_trip *trip, const struct ecall *ecall, const uint64_t *words,
                     enum kind kind)
{
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    for (unsigned word = 1; word < ecall->n_words; word++) {
        arguments[word - 1] = number(&trip->graph, words[word]);
    }
    hotcall_call_(&trip->graph, ecall->id, arguments, ecall->n_words - 1);
    log_call(trip, kind);
}

/* One branch for each ECall that is in the queue, in a loop over the queue. */
static void add_queue_loop(struct hotcall_trip *trip, size_t n)
{
    struct hotcall_graph *graph = &trip->graph;
    const uint64_t *calls = trip->queue.calls.at;
    size_t width = trip->rules->queued_words;
    hotcall_value i = hotcall_graph_for_each(graph, number(graph, n)), columns[1 + MAX_WORDS] = {0};
    unsigned n_columns = 0;
    trip->rounds = n;
    for (size_t k = 0; k < n; k++) {
        struct ecall *ecall = &trip->rules->ecalls[calls[k * width]];
        if (ecall->last_flush == trip->rules->n_flushes) {
            continue;
        }
        ecall->last_flush = trip->rules->n_flushes;
        for (; n_columns <= ecall->n_words; n_columns += 1 + !n_columns) {
            hotcall_list list =
                hotcall_graph_list(graph, calls + n_columns, n, width * sizeof *calls);
            columns[n_columns] = hotcall_graph_get(graph, list, i);
            hotcall_graph_type(graph, sizeof *calls);
        }
        hotcall_graph_if(graph, columns[0], HOTCALL_EQ, number(graph, ecall->id));
        hotcall_graph_call(graph, ecall->id, columns + 2, ecall->n_words - 1);
        log_call(trip, QUEUED);
        hotcall_graph_continue(graph);
        hotcall_graph_end(graph);
    }
    hotcall_graph_end(graph);
    trip->rounds = 1;
}

/* A few calls make a smaller graph one by one. */
static void add_queued(struct hotcall_trip *trip)
{
    enum { FEW = 3 };
    const struct words *calls = &trip->queue.calls;
    size_t width = trip->rules->queued_words, end = calls->n - trip->has_rider * width;
    if (end > FEW * width) {
        add_queue_loop(trip, end / width);
    } else {
        for (size_t at = 0; at < end; at += width) {
            add_call(trip, &trip->rules->ecalls[calls->at[at]], &calls->at[at + 1], QUEUED);
        }
    }
    /* Nobody waits for a rider: its caller has yet to be answered, and the rounds may block. */
    set_state(trip, DRAINED, number(&trip->graph, 1));
}

void hotcall_trip_begin(struct hotcall_trip *trip)
{
    struct hotcall_graph *graph = &trip->graph;
    hotcall_graph_init(graph);
    /* The first two get their place and size once the graph is whole. */
    trip->log_list = hotcall_graph_list(graph, &trip->log, 0, sizeof(uint64_t));
    trip->room_list = hotcall_graph_list(graph, &trip->rooms, 0, sizeof(uint64_t));
    trip->state_list = hotcall_graph_list(graph, trip->state, N_STATES, sizeof *trip->state);
    trip->log_at = number(graph, 0);
    trip->room_at = number(graph, 0);
    trip->round = trip->last_room = ZERO;
    trip->log.n = trip->rooms.n = 0;
    trip->state[BEGUN] = trip->state[DRAINED] = trip->state[STOPPED] = 0;
    trip->rounds = 1;
    trip->n_makes = 0;
    trip->writes = trip->is_hot = false;
    set_state(trip, BEGUN, number(graph, 1));
    if (trip->queue.calls.n) {
        add_queued(trip);
    }
}

void hotcall_trip_add_rounds(struct hotcall_trip *trip, hotcall_ahead *build, const void *rounds,
                             size_t n)
{
    trip->asks = 0;
    trip->first_node = trip->graph.n_nodes;
    build(&trip->graph, rounds, n);
    trip->end_node = trip->graph.n_nodes;
    if (trip->has_rider) {
        const uint64_t *call =
            &trip->queue.calls.at[trip->queue.calls.n - trip->rules->queued_words];
        trip->round = ZERO;
        trip->rounds = 1;
        add_call(trip, &trip->rules->ecalls[call[0]], call + 1, QUEUED);
    }
}

void hotcall_trip_add_own(struct hotcall_trip *trip, const struct ecall *ecall,
                          const uint64_t *words)
{
    trip->own = words;
    trip->own_ecall = ecall;
    trip->is_hot = ecall->is_hot;
    add_call(trip, ecall, words, OWN);
    trip->own = NULL;
}

bool hotcall_trip_is_fixed(const struct hotcall_trip *trip)
{
    const struct hotcall_graph *graph = &trip->graph;
    bool is_result[HOTCALL_MAX_VALUES] = {0}, is_used[HOTCALL_MAX_VALUES] = {0};
    for (size_t i = trip->first_node; i < trip->end_node; i++) {
        const struct hotcall_node *node = &graph->nodes[i];
        is_result[node->target] |= node->op == HOTCALL_OP_CALL;
        for (size_t k = 0; k < sizeof node->in && node->op != HOTCALL_OP_APPEND; k++) {
            is_used[node->in[k]] = true;
        }
    }
    bool is_fixed = !trip->state[STOPPED];
    for (size_t value = 0; value < graph->n_values; value++) {
        is_fixed &= !(is_result[value] && is_used[value]);
    }
    return is_fixed;
}

static void place(struct hotcall_trip *trip, hotcall_list list, struct words *words)
{
    hotcall_words_add(words, 1);
    trip->graph.lists[list.index] =
        (struct hotcall_array){(uintptr_t)words->at, words->n, sizeof *words->at};
}

void hotcall_trip_end(struct hotcall_trip *trip)
{
    set_state(trip, LOGGED, trip->log_at);
    place(trip, trip->log_list, &trip->log);
    place(trip, trip->room_list, &trip->rooms);
}
