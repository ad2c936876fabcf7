/* What the macros call. A value always holds its C type's bits, extended to the whole word. */
#include <string.h>

#include "builder.h"
#include "hotcall_lowering.h"

struct hotcall_graph *hotcall_begin_(struct hotcall_graph *graph, struct hotcall_report *report)
{
    hotcall_graph_init(graph);
    graph->report = report;
    if (report) { /* it stays so if the program jumps out of the block */
        *report = (struct hotcall_report){.status = SGX_ERROR_INVALID_STATE};
    }
    return graph;
}

/* The original may be a temporary, so the graph keeps a copy among its values. */
static hotcall_value wide_literal(struct hotcall_graph *graph, const void *bytes, size_t size)
{
    uint64_t *copy = &graph->values[graph->n_values];
    size_t words = (size + 7) / 8;
    if (!require(graph, words <= HOTCALL_MAX_VALUES - graph->n_values)) {
        return ZERO;
    }
    memcpy(copy, bytes, size);
    graph->n_values += words;
    return hotcall_graph_constant(graph, (uintptr_t)copy);
}

hotcall_value hotcall_literal_(struct hotcall_graph *graph, const void *bytes, size_t size,
                               unsigned code)
{
    uint64_t word = 0;
    if (size > 8) {
        return wide_literal(graph, bytes, size);
    }
    if (size == 8) {
        memcpy(&word, bytes, 8);
    } else {
        for (size_t i = size; i--;) {
            word = word << 8 | ((const uint8_t *)bytes)[i];
        }
    }
    return hotcall_graph_constant(graph, narrow(word, code));
}

hotcall_value hotcall_convert_(struct hotcall_graph *graph, hotcall_value value, unsigned from,
                               unsigned to)
{
    unsigned from_size = from & HOTCALL_SIZE, to_size = to & HOTCALL_SIZE;
    if (from == to || to_size == 8 || (to_size > from_size && (to | ~from) & HOTCALL_SIGNED)) {
        return value;
    }
    return to & HOTCALL_BOOL_ ? hotcall_graph_test(graph, value, HOTCALL_NE, ZERO)
                              : hotcall_graph_compute(graph, value, HOTCALL_OP_ADD, ZERO, to);
}

static bool is_unnamed(const struct hotcall_graph *graph, hotcall_value value)
{
    return value.index && value.index == graph->unnamed;
}

hotcall_value hotcall_name_(struct hotcall_graph *graph, hotcall_value value)
{
    if (!is_unnamed(graph, value)) {
        value = hotcall_graph_compute(graph, value, HOTCALL_OP_ADD, ZERO, 0);
    }
    graph->unnamed = 0;
    return value;
}

void hotcall_assign_(struct hotcall_graph *graph, hotcall_value target, hotcall_value value)
{
    if (is_unnamed(graph, value)) {
        last_node(graph)->target = target.index;
        graph->n_values -= value.index == graph->n_values - 1;
        graph->unnamed = 0;
    } else {
        hotcall_graph_set(graph, target, value);
    }
}

hotcall_value hotcall_get_(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                           unsigned code)
{
    if (code & HOTCALL_WIDE_) {
        return hotcall_graph_at(graph, list, at);
    }
    hotcall_value element = hotcall_graph_get(graph, list, at);
    hotcall_graph_type(graph, code);
    return element;
}

hotcall_value hotcall_compare_(struct hotcall_graph *graph, hotcall_value a, unsigned outcomes,
                               hotcall_value b, unsigned code)
{
    enum { LESS = 1, EQUAL = 2, GREATER = 4 };
    if (outcomes == EQUAL || outcomes == (LESS | GREATER)) {
        return hotcall_graph_test(graph, a, outcomes == EQUAL ? HOTCALL_EQ : HOTCALL_NE, b);
    }
    enum hotcall_test strict = code & HOTCALL_SIGNED ? HOTCALL_LT : HOTCALL_BELOW;
    enum hotcall_test loose = code & HOTCALL_SIGNED ? HOTCALL_GE : HOTCALL_NOT_BELOW;
    bool swapped = outcomes == GREATER || outcomes == (LESS | EQUAL);
    return hotcall_graph_test(graph, swapped ? b : a, outcomes & EQUAL ? loose : strict,
                              swapped ? a : b);
}

hotcall_value hotcall_begin_logic_(struct hotcall_graph *graph, hotcall_value a,
                                   enum hotcall_test goes_on)
{
    hotcall_value result = hotcall_graph_test(graph, a, HOTCALL_NE, ZERO);
    hotcall_graph_if(graph, result, goes_on, ZERO);
    return result;
}

void hotcall_end_logic_(struct hotcall_graph *graph, hotcall_value result, hotcall_value b)
{
    hotcall_assign_(graph, result, hotcall_graph_test(graph, b, HOTCALL_NE, ZERO));
    hotcall_graph_end(graph);
}

hotcall_value hotcall_for_(struct hotcall_graph *graph, hotcall_value count, unsigned code)
{
    hotcall_value index = hotcall_graph_for_each(graph, count);
    hotcall_graph_type(graph, code);
    return index;
}

void hotcall_break_unless_(struct hotcall_graph *graph, hotcall_value condition)
{
    hotcall_graph_if(graph, condition, HOTCALL_EQ, ZERO);
    hotcall_graph_break(graph);
    hotcall_graph_end(graph);
}
