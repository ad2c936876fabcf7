/* The functions that the macros of hotcall_macros.h expand to. hotcall_lowering.h and
 * hotcall_inline.h describe them. */
#include <string.h>

#include "builder.h"
#include "hotcall_lowering.h"

struct hotcall_graph *hotcall_begin_(struct hotcall_graph *graph, struct hotcall_report *report)
{
    hotcall_graph_init(graph);
    graph->outcome = report;
    if (report) { /* this status remains if the program jumps out of the block */
        *report = (struct hotcall_report){.status = SGX_ERROR_INVALID_STATE};
    }
    return graph;
}

/* The original may be a temporary, so the graph keeps a copy among its values. */
hotcall_value hotcall_wide_literal_(struct hotcall_graph *graph, const void *bytes, size_t size)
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

hotcall_value hotcall_narrow_(struct hotcall_graph *graph, hotcall_value value, unsigned code)
{
    return code & HOTCALL_BOOL_ ? hotcall_graph_test(graph, value, HOTCALL_NE, ZERO)
                                : hotcall_graph_compute(graph, value, HOTCALL_OP_ADD, ZERO, code);
}

hotcall_value hotcall_name_(struct hotcall_graph *graph, hotcall_value value)
{
    if (!value.index || value.index != graph->unnamed) {
        value = hotcall_graph_compute(graph, value, HOTCALL_OP_ADD, ZERO, 0);
    }
    graph->unnamed = 0;
    return value;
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
                                   enum hotcall_test needs_b_if)
{
    hotcall_value result = hotcall_graph_test(graph, a, HOTCALL_NE, ZERO);
    hotcall_graph_if(graph, result, needs_b_if, ZERO);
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
