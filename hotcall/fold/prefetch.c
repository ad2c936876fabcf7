/* A trigger's getters: their part of the graph, and their answers afterwards.
 *
 * For each getter in turn, `trip->answers` has an array of results and one for each output buffer.
 * Which getters ran is worked out again from the same guards. */
#include "engine.h"

enum { MAX_GETTERS = 32, MAX_ANSWER_BYTES = 1 << 28 };

struct walk {
    const struct fold_plan *plan;
    const struct fold_prefetch *prefetch;
    const struct fold_getter *getters;
    struct trip *trip;
    const void *list;
    size_t width; /* of its elements */
};

static struct walk walk_of(const struct fold *fold, struct trip *trip)
{
    const struct fold_plan *plan = fold->setup.plan;
    const struct fold_prefetch *prefetch = &trip->call.rule->prefetch;
    struct walk walk = {plan, prefetch, FOLD_ITEMS(plan, prefetch->getters), trip, NULL, 8};
    if (prefetch->list) {
        const struct edl_field *field = &trip->call.fields[prefetch->list - 1];
        walk.list = edl_pointer(field, trip->call.ms);
        walk.width = field->size.number;
    }
    return walk;
}

static size_t rounds(const struct walk *walk, size_t getter)
{
    return getter < walk->prefetch->n_once ? 1 : walk->trip->room;
}

static size_t stride(const struct fold_operand *buffer)
{
    return ((size_t)buffer->value + 15) / 16 * 16 + 16 * !buffer->value;
}

/* Where each getter's arrays start, and then where the last ends. */
static void place(const struct walk *walk, size_t starts[MAX_GETTERS + 1])
{
    starts[0] = 0;
    for (size_t g = 0; g < walk->prefetch->getters.n; g++) {
        const struct fold_operand *arguments = FOLD_ITEMS(walk->plan, walk->getters[g].arguments);
        size_t row = 16;
        for (size_t i = 0; i < walk->getters[g].arguments.n; i++) {
            row += arguments[i].kind == FOLD_BUFFER ? stride(&arguments[i]) : 0;
        }
        starts[g + 1] = starts[g] + rounds(walk, g) * row;
    }
}

bool prefetch_prepare(const struct fold *fold, struct trip *trip)
{
    const struct call *call = &trip->call;
    struct walk walk = walk_of(fold, trip);
    size_t starts[MAX_GETTERS + 1];
    trip->n_elements = trip->room = 0;
    if (walk.list) {
        const struct edl_field *field = &call->fields[walk.prefetch->list - 1];
        uint64_t capacity = edl_buffer_size(call->fields, field, call->ms) / walk.width;
        trip->room = capacity < walk.prefetch->most ? capacity : walk.prefetch->most;
    }
    place(&walk, starts);
    size_t size = starts[walk.prefetch->getters.n];
    return size <= MAX_ANSWER_BYTES && bytes_resize(&trip->answers, size);
}

struct values {
    hotcall_value zero, result, round, element, answers[MAX_GETTERS];
};

static hotcall_value value_of(struct trip *trip, const struct values *values,
                              const struct fold_operand *operand)
{
    switch (operand->kind) {
    case FOLD_ELEMENT:
        return values->element;
    case FOLD_ANSWER:
        return values->answers[operand->value];
    case FOLD_COLUMN:
        return operand->value == FOLD_RESULT
                   ? values->result
                   : hotcall_graph_constant(&trip->graph, call_number(&trip->call, operand->value));
    default:
        return hotcall_graph_constant(&trip->graph, operand->value);
    }
}

static void build_getter(const struct walk *walk, struct values *values, size_t g, size_t start)
{
    static const enum hotcall_test tests[] = {HOTCALL_EQ, HOTCALL_NE, HOTCALL_LT, HOTCALL_GE};
    struct hotcall_graph *graph = &walk->trip->graph;
    const struct fold_getter *getter = &walk->getters[g];
    const struct fold_guard *guards = FOLD_ITEMS(walk->plan, getter->guards);
    const struct fold_operand *operands = FOLD_ITEMS(walk->plan, getter->arguments);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_value left = value_of(walk->trip, values, &guards[i].operand);
        hotcall_value right = hotcall_graph_constant(graph, guards[i].value);
        hotcall_graph_if(graph, left, tests[guards[i].test], right);
    }
    size_t n = rounds(walk, g);
    const unsigned char *array = walk->trip->answers.data + start;
    hotcall_list results = hotcall_graph_list(graph, array, n, 8);
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    array += 16 * n;
    for (size_t i = 0; i < getter->arguments.n; i++) {
        if (operands[i].kind == FOLD_BUFFER) {
            hotcall_list buffers = hotcall_graph_list(graph, array, n, stride(&operands[i]));
            arguments[i] = hotcall_graph_at(graph, buffers, values->round);
            array += stride(&operands[i]) * n;
        } else {
            arguments[i] = value_of(walk->trip, values, &operands[i]);
        }
    }
    values->answers[g] = hotcall_graph_call(graph, getter->ecall, arguments, getter->arguments.n);
    hotcall_graph_put(graph, results, values->round, values->answers[g]);
    for (size_t i = 0; i < getter->guards.n; i++) {
        hotcall_graph_end(graph);
    }
}

/* Opens the loop, whose count goes by way of `trip->n_elements` to be kept within the room. */
static void build_loop(const struct walk *walk, struct values *values)
{
    struct trip *trip = walk->trip;
    struct hotcall_graph *graph = &trip->graph;
    hotcall_list n_elements = hotcall_graph_list(graph, &trip->n_elements, 1, 8);
    hotcall_value count = value_of(trip, values, &walk->prefetch->count);
    hotcall_value room = hotcall_graph_constant(graph, trip->room);
    hotcall_graph_if(graph, count, HOTCALL_GE, values->zero);
    hotcall_graph_put(graph, n_elements, values->zero, room);
    hotcall_graph_if(graph, count, HOTCALL_LT, room);
    hotcall_graph_put(graph, n_elements, values->zero, count);
    hotcall_graph_end(graph);
    hotcall_graph_end(graph);
    hotcall_list list = hotcall_graph_list(graph, walk->list, trip->room, walk->width);
    values->round =
        hotcall_graph_for_each(graph, hotcall_graph_get(graph, n_elements, values->zero));
    values->element = hotcall_graph_get(graph, list, values->round);
}

void prefetch_build(const struct fold *fold, struct trip *trip, hotcall_value result)
{
    struct walk walk = walk_of(fold, trip);
    size_t starts[MAX_GETTERS + 1], g = 0;
    hotcall_value zero = hotcall_graph_constant(&trip->graph, 0);
    struct values values = {.zero = zero, .result = result, .round = zero};
    place(&walk, starts);
    for (; g < walk.prefetch->n_once; g++) {
        build_getter(&walk, &values, g, starts[g]);
    }
    if (trip->room) {
        build_loop(&walk, &values);
        for (; g < walk.prefetch->getters.n; g++) {
            build_getter(&walk, &values, g, starts[g]);
        }
        hotcall_graph_end(&trip->graph);
    }
}

struct numbers {
    int64_t element, answers[MAX_GETTERS];
};

static int64_t number_of(const struct trip *trip, const struct numbers *numbers,
                         const struct fold_operand *operand)
{
    return operand->kind == FOLD_ELEMENT   ? numbers->element
           : operand->kind == FOLD_ANSWER  ? numbers->answers[operand->value]
           : operand->kind != FOLD_COLUMN  ? operand->value
           : operand->value == FOLD_RESULT ? (int64_t)trip->result
                                           : call_number(&trip->call, operand->value);
}

static bool has_run(const struct walk *walk, const struct numbers *numbers, size_t g)
{
    const struct fold_guard *guards = FOLD_ITEMS(walk->plan, walk->getters[g].guards);
    for (size_t i = 0; i < walk->getters[g].guards.n; i++) {
        int64_t left = number_of(walk->trip, numbers, &guards[i].operand), right = guards[i].value;
        if (!(bool[]){left == right, left != right, left < right, left >= right}[guards[i].test]) {
            return false;
        }
    }
    return true;
}

/* Makes up the struct that the program would have passed. */
static void store_answer(struct fold *fold, const struct walk *walk, struct numbers *numbers,
                         size_t g, size_t start, size_t round)
{
    uint64_t ms[2 + HOTCALL_MAX_ARGUMENTS];
    struct call call = call_of(fold, (int)walk->getters[g].ecall, ms);
    const struct fold_operand *operands = FOLD_ITEMS(walk->plan, walk->getters[g].arguments);
    const unsigned char *array = walk->trip->answers.data + start;
    memcpy(&numbers->answers[g], array + 8 * round, 8);
    call_set_result(&call, (uint64_t)numbers->answers[g]);
    array += 16 * rounds(walk, g);
    for (size_t i = 0; i < walk->getters[g].arguments.n; i++) {
        int64_t word = number_of(walk->trip, numbers, &operands[i]);
        if (operands[i].kind == FOLD_BUFFER) {
            word = (intptr_t)(array + stride(&operands[i]) * round);
            array += stride(&operands[i]) * rounds(walk, g);
        }
        memcpy((char *)ms + call.fields[i].offset, &word, call.fields[i].width);
    }
    if (call_key(&call, &fold->key)) {
        answers_check(fold, walk->trip, &call, &fold->key, false);
        answers_store(fold, walk->trip, &call, &fold->key, walk->prefetch->owner);
    }
}

void prefetch_store(struct fold *fold, struct trip *trip)
{
    struct walk walk = walk_of(fold, trip);
    size_t starts[MAX_GETTERS + 1], n_once = walk.prefetch->n_once;
    struct numbers numbers = {0};
    place(&walk, starts);
    for (size_t g = 0; g < n_once; g++) {
        if (has_run(&walk, &numbers, g)) {
            store_answer(fold, &walk, &numbers, g, starts[g], 0);
        }
    }
    for (size_t round = 0; walk.list && round < trip->n_elements; round++) {
        numbers.element = 0;
        memcpy(&numbers.element, (const char *)walk.list + round * walk.width, walk.width);
        for (size_t g = n_once; g < walk.prefetch->getters.n; g++) {
            if (has_run(&walk, &numbers, g)) {
                store_answer(fold, &walk, &numbers, g, starts[g], round);
            }
        }
    }
}
