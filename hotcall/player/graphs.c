/* Runs a bundle's graph ahead of its calls, through the same functions that a patched program uses.
 * replay/image/graph_layout.py lays out the graph's steps, and the rounds that such a program would
 * gather. */
#include "player.h"

enum { MAX_STEPS = HOTCALL_MAX_NODES };

enum operand_kind {
    CONSTANT, /* the number `value` */
    COLUMN,   /* the word with the index `value` in the current round */
    OUTPUT,   /* a new output buffer of `value` bytes */
};

struct operand {
    uint64_t kind, value;
    /* Unless this is 0, the operand is an index into the image, seen as an array of this type, and
     * stands for that element. Handles are passed this way, because their values are not known
     * until the new enclave has returned them. */
    uint64_t element_type;
};

/* A step runs only if the result of the earlier step `step` passes this comparison with `value`. A
 * `type` of 0 means that there is no test. */
struct result_test {
    uint64_t type, step, test, value;
};

struct step {
    uint64_t ecall, is_made;
    struct operand condition; /* if it is a COLUMN, the step runs only where that is nonzero */
    struct result_test test;
    struct operand result; /* if it has an element type, where the image receives the result */
    uint64_t n_arguments;
    struct operand arguments[HOTCALL_MAX_ARGUMENTS];
};

struct graph_layout {
    uint64_t suggestion, round_size, image_size, n_steps;
    struct step steps[];
};

/* The state that add_rounds() keeps while it turns a layout into a graph. */
struct graph_builder {
    struct hotcall_graph *graph;
    const struct graph_layout *layout;
    const uint64_t *rounds;
    size_t n_rounds;
    hotcall_value round, results[MAX_STEPS];
};

static uint64_t serial; /* identifies the current bundle to hotcall_ahead_end() */

static hotcall_list image_list(const struct graph_builder *builder, const struct operand *operand)
{
    size_t width = operand->element_type & HOTCALL_SIZE;
    return hotcall_graph_list(builder->graph, image, builder->layout->image_size / width, width);
}

static hotcall_value direct_value(const struct graph_builder *builder,
                                  const struct operand *operand)
{
    struct hotcall_graph *graph = builder->graph;
    if (operand->kind == CONSTANT) {
        return hotcall_graph_constant(graph, operand->value);
    }
    if (operand->kind == OUTPUT) {
        return hotcall_step_output(graph, operand->value);
    }
    hotcall_list column = hotcall_graph_list(graph, &builder->rounds[operand->value],
                                             builder->n_rounds, builder->layout->round_size);
    hotcall_value word = hotcall_graph_get(graph, column, builder->round);
    hotcall_graph_type(graph, sizeof(uint64_t));
    return word;
}

static hotcall_value value_of(const struct graph_builder *builder, const struct operand *operand)
{
    hotcall_value value = direct_value(builder, operand);
    if (operand->element_type) {
        value = hotcall_graph_get(builder->graph, image_list(builder, operand), value);
        hotcall_graph_type(builder->graph, (unsigned)operand->element_type);
    }
    return value;
}

/* Opens an `if` for each of the step's conditions, and returns how many the caller must close. */
static unsigned open_conditions(const struct graph_builder *builder, const struct step *step)
{
    struct hotcall_graph *graph = builder->graph;
    const hotcall_value zero = {0};
    unsigned opened = 0;
    if (step->condition.kind == COLUMN) {
        hotcall_graph_if(graph, value_of(builder, &step->condition), HOTCALL_NE, zero);
        opened++;
    }
    if (step->test.type) {
        hotcall_value result =
            hotcall_graph_compute(graph, builder->results[step->test.step], HOTCALL_OP_ADD, zero,
                                  (unsigned)step->test.type);
        hotcall_graph_if(graph, result, (enum hotcall_test)step->test.test,
                         hotcall_graph_constant(graph, step->test.value));
        opened++;
    }
    return opened;
}

static hotcall_value add_step(const struct graph_builder *builder, const struct step *step)
{
    struct hotcall_graph *graph = builder->graph;
    unsigned opened = open_conditions(builder, step);
    hotcall_value arguments[HOTCALL_MAX_ARGUMENTS];
    for (size_t i = 0; i < step->n_arguments; i++) {
        arguments[i] = value_of(builder, &step->arguments[i]);
    }
    hotcall_value result =
        hotcall_graph_call(graph, (uint32_t)step->ecall, arguments, step->n_arguments);
    if (step->is_made) {
        hotcall_step_made(graph);
    } else {
        hotcall_step_asked(graph);
    }
    if (step->result.element_type) {
        hotcall_graph_put(graph, image_list(builder, &step->result),
                          direct_value(builder, &step->result), result);
    }
    for (; opened; opened--) {
        hotcall_graph_end(graph);
    }
    return result;
}

static void add_rounds(struct hotcall_graph *graph, const void *rounds, size_t n,
                       const void *context)
{
    const struct graph_layout *layout = context;
    struct graph_builder builder = {graph, layout, rounds, .n_rounds = n};
    hotcall_step_suggestion(graph, layout->suggestion);
    builder.round = hotcall_step_rounds(graph);
    for (size_t i = 0; i < layout->n_steps && i < MAX_STEPS; i++) {
        builder.results[i] = add_step(&builder, &layout->steps[i]);
    }
    hotcall_graph_end(graph);
    if (graph->broken || layout->n_steps > MAX_STEPS) {
        fail("suggestion %llu is too large for one graph", (unsigned long long)layout->suggestion);
    }
}

bool is_in_bundle;

void graph_begin(const uint64_t operands[6])
{
    const struct graph_layout *layout = (const struct graph_layout *)operands[0];
    const char *rounds = (const char *)operands[2];
    for (size_t i = 0; i < operands[3]; i++) {
        hotcall_ahead_gather(rounds + i * layout->round_size, layout->round_size);
    }
    is_in_bundle = operands[1] >= HOTCALL_MAKING;
    serial = hotcall_ahead_begin(number_of(enclave), number_of(enclave), add_rounds, layout,
                                 (unsigned)operands[1]);
}

void graph_end(void)
{
    hotcall_ahead_end(&serial);
    is_in_bundle = false;
}
