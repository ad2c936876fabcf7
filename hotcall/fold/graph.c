/* Builds the graph of a trip. */
#include "prefetch.h"

struct builder {
    struct trip *trip;
    struct hotcall_graph *graph;
    hotcall_list stage;
    hotcall_value zero;
    /* Of the call that was added last, and its getters. */
    const struct fetch *fetch;
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS], result, row, element, answers[MAX_GETTERS];
};

static hotcall_value constant(const struct builder *b, uint64_t value)
{
    return hotcall_graph_constant(b->graph, value);
}

static hotcall_list words(const struct builder *b, const void *array, size_t n)
{
    return hotcall_graph_list(b->graph, array, n, sizeof(uint64_t));
}

static hotcall_value value_of(const struct builder *b, const struct fold_operand *operand)
{
    if (operand->kind == FOLD_COLUMN && operand->value != FOLD_RESULT) {
        size_t word = 0;
        for (int64_t i = 0; i < operand->value - 1; i++) {
            word += b->fetch->trigger->fields[i].length_offset ? 2 : 1;
        }
        return b->arguments[word];
    }
    return operand->kind == FOLD_COLUMN    ? b->result
           : operand->kind == FOLD_ELEMENT ? b->element
           : operand->kind == FOLD_ANSWER  ? b->answers[operand->value]
                                           : constant(b, operand->value);
}

static void add_getter(struct builder *b, size_t g)
{
    static const enum hotcall_test tests[] = {HOTCALL_EQ, HOTCALL_NE, HOTCALL_LT, HOTCALL_GE};
    const struct fold_plan *plan = b->trip->fold->setup.plan;
    const struct fold_getter *getter = &b->fetch->getters[g];
    const struct fold_guard *guards = FOLD_ITEMS(plan, getter->guards);
    const struct fold_operand *operands = FOLD_ITEMS(plan, getter->arguments);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_value left = value_of(b, &guards[i].operand);
        hotcall_graph_if(b->graph, left, tests[guards[i].test], constant(b, guards[i].value));
    }
    size_t n = fetch_rows(b->fetch, g);
    const unsigned char *array = b->trip->answers.data + b->fetch->starts[g];
    hotcall_list results = words(b, array, n);
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    array += FETCH_UNIT * n;
    for (size_t i = 0; i < getter->arguments.n; i++) {
        if (operands[i].kind == FOLD_BUFFER) {
            size_t stride = fetch_stride(&operands[i]);
            hotcall_list buffers = hotcall_graph_list(b->graph, array, n, stride);
            arguments[i] = hotcall_graph_at(b->graph, buffers, b->row);
            array += stride * n;
        } else {
            arguments[i] = value_of(b, &operands[i]);
        }
    }
    b->answers[g] = hotcall_graph_call(b->graph, getter->ecall, arguments, getter->arguments.n);
    hotcall_graph_put(b->graph, results, b->row, b->answers[g]);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_graph_end(b->graph);
    }
}

/* The count goes by way of `trip->n_elements`, where it is kept within the room. */
static void open_loop(struct builder *b)
{
    const struct fetch *fetch = b->fetch;
    hotcall_list n_elements = words(b, &b->trip->n_elements, 1);
    hotcall_value count = value_of(b, &fetch->prefetch->count), room = constant(b, fetch->room);
    hotcall_graph_if(b->graph, count, HOTCALL_GE, b->zero);
    hotcall_graph_put(b->graph, n_elements, b->zero, room);
    hotcall_graph_if(b->graph, count, HOTCALL_LT, room);
    hotcall_graph_put(b->graph, n_elements, b->zero, count);
    hotcall_graph_end(b->graph);
    hotcall_graph_end(b->graph);
    hotcall_list list = hotcall_graph_list(b->graph, fetch->list, fetch->room, fetch->width);
    b->row = hotcall_graph_for_each(b->graph, hotcall_graph_get(b->graph, n_elements, b->zero));
    b->element = hotcall_graph_get(b->graph, list, b->row);
}

static void add_getters(struct builder *b)
{
    const struct fold_prefetch *prefetch = b->fetch->prefetch;
    for (size_t g = 0; g < prefetch->n_once; g++) {
        add_getter(b, g);
    }
    if (b->fetch->room) {
        open_loop(b);
        for (size_t g = prefetch->n_once; g < prefetch->getters.n; g++) {
            add_getter(b, g);
        }
        hotcall_graph_end(b->graph);
    }
}

static void add_call(struct builder *b, const struct call *call, hotcall_list results)
{
    uint64_t unused[HOTCALL_MAX_ARGUMENTS];
    size_t n = call_words(call, unused);
    b->result = hotcall_graph_call(b->graph, (uint32_t)call->id, b->arguments, n);
    hotcall_graph_put(b->graph, results, b->row, b->result);
    b->fetch = prefetch_of(b->trip, call);
}

/* The ECalls that have a branch in the graph. With more than these, it is too large anyway. */
struct kinds {
    size_t n;
    int ids[HOTCALL_MAX_NODES];
};

static bool add_kind(struct kinds *kinds, int id)
{
    for (size_t i = 0; i < kinds->n; i++) {
        if (kinds->ids[i] == id) {
            return false;
        }
    }
    if (kinds->n == HOTCALL_MAX_NODES) {
        return false;
    }
    kinds->ids[kinds->n++] = id;
    return true;
}

/* A loop over a table with a row for each call, so that the graph's size does not limit them. */
static void add_queue(struct builder *b)
{
    enum { RESULTS, IDS, ARGUMENTS };
    const struct queue *queue = &b->trip->queue;
    size_t n = queue->n, row = 0, width = 0;
    uint64_t *columns = (uint64_t *)b->trip->columns.data, given[HOTCALL_MAX_ARGUMENTS];
    for (const struct queued *queued = queue->first; queued; queued = queued->next, row++) {
        size_t n_words = call_words(&queued->call, given);
        for (size_t i = 0; i < n_words; i++) {
            columns[(ARGUMENTS + i) * n + row] = given[i];
        }
        columns[IDS * n + row] = (uint64_t)queued->call.id;
        width = n_words > width ? n_words : width;
    }

    hotcall_list results = words(b, &columns[RESULTS * n], n);
    b->row = hotcall_graph_for_each(b->graph, constant(b, n));
    hotcall_value id = hotcall_graph_get(b->graph, words(b, &columns[IDS * n], n), b->row);
    for (size_t i = 0; i < width; i++) {
        hotcall_list column = words(b, &columns[(ARGUMENTS + i) * n], n);
        b->arguments[i] = hotcall_graph_get(b->graph, column, b->row);
    }
    hotcall_graph_put(b->graph, b->stage, b->zero, b->row);
    struct kinds kinds;
    kinds.n = 0;
    for (const struct queued *queued = queue->first; queued; queued = queued->next) {
        if (add_kind(&kinds, queued->call.id)) {
            hotcall_graph_if(b->graph, id, HOTCALL_EQ, constant(b, queued->call.id));
            add_call(b, &queued->call, results);
            if (b->fetch) {
                add_getters(b);
            }
            hotcall_graph_end(b->graph);
        }
    }
    hotcall_graph_end(b->graph);
}

void graph_build(struct trip *trip)
{
    hotcall_graph_init(&trip->graph);
    struct builder b = {.trip = trip, .graph = &trip->graph};
    b.stage = words(&b, &trip->stage, 1);
    b.zero = constant(&b, 0);
    if (trip->queue.n) {
        add_queue(&b);
    }
    hotcall_graph_put(b.graph, b.stage, b.zero, constant(&b, trip->queue.n));
    if (!trip->entry) {
        return;
    }
    uint64_t given[HOTCALL_MAX_ARGUMENTS];
    for (size_t i = 0, n = call_words(&trip->call, given); i < n; i++) {
        b.arguments[i] = constant(&b, given[i]);
    }
    b.row = b.zero;
    add_call(&b, &trip->call, words(&b, &trip->result, 1));
    if (b.fetch) {
        hotcall_graph_put(b.graph, b.stage, b.zero, constant(&b, trip->queue.n + 1));
        add_getters(&b);
    }
}
