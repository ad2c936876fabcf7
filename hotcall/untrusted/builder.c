/* Builds a graph. Running past a limit only marks it as broken, so that no step needs checking. */
#include "hotcall.h"

void hotcall_graph_init(struct hotcall_graph *graph)
{
    graph->n_nodes = graph->n_lists = graph->depth = 0;
    graph->broken = false;
    /* Value 0 stands in the operands that a node does not use. */
    graph->n_values = 1;
    graph->values[0] = 0;
}

static bool require(struct hotcall_graph *graph, bool condition)
{
    graph->broken |= !condition;
    return condition;
}

hotcall_value hotcall_graph_constant(struct hotcall_graph *graph, uint64_t value)
{
    if (!require(graph, graph->n_values < HOTCALL_MAX_VALUES)) {
        return (hotcall_value){0};
    }
    graph->values[graph->n_values] = value;
    return (hotcall_value){(uint8_t)graph->n_values++};
}

hotcall_list hotcall_graph_list(struct hotcall_graph *graph, const void *array, size_t count,
                                size_t width)
{
    if (!require(graph, graph->n_lists < HOTCALL_MAX_LISTS)) {
        return (hotcall_list){0};
    }
    graph->lists[graph->n_lists] = (struct hotcall_array){(uintptr_t)array, count, width};
    return (hotcall_list){(uint8_t)graph->n_lists++};
}

static void add(struct hotcall_graph *graph, struct hotcall_node node)
{
    if (require(graph, graph->n_nodes < HOTCALL_MAX_NODES)) {
        graph->nodes[graph->n_nodes++] = node;
    }
}

static hotcall_value add_with_result(struct hotcall_graph *graph, struct hotcall_node node)
{
    hotcall_value result = hotcall_graph_constant(graph, 0);
    node.target = result.index;
    add(graph, node);
    return result;
}

hotcall_value hotcall_graph_call(struct hotcall_graph *graph, uint32_t id,
                                 const hotcall_value *arguments, size_t n)
{
    struct hotcall_node node = {.op = HOTCALL_OP_CALL, .function = (uint16_t)id};
    if (require(graph, id <= UINT16_MAX && n <= HOTCALL_MAX_ARGUMENTS)) {
        for (size_t i = 0; i < n; i++) {
            node.in[i] = arguments[i].index;
        }
    }
    return add_with_result(graph, node);
}

hotcall_value hotcall_graph_get(struct hotcall_graph *graph, hotcall_list list, hotcall_value at)
{
    struct hotcall_node node = {.op = HOTCALL_OP_GET, .list = list.index, .in = {at.index}};
    return add_with_result(graph, node);
}

hotcall_value hotcall_graph_at(struct hotcall_graph *graph, hotcall_list list, hotcall_value at)
{
    struct hotcall_node node = {.op = HOTCALL_OP_AT, .list = list.index, .in = {at.index}};
    return add_with_result(graph, node);
}

void hotcall_graph_put(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                       hotcall_value value)
{
    struct hotcall_node node = {
        .op = HOTCALL_OP_PUT, .list = list.index, .in = {at.index, value.index}};
    add(graph, node);
}

static void open_body(struct hotcall_graph *graph)
{
    if (require(graph, graph->depth < HOTCALL_MAX_DEPTH)) {
        graph->open[graph->depth++] = graph->n_nodes;
    }
}

hotcall_value hotcall_graph_for_each(struct hotcall_graph *graph, hotcall_value count)
{
    open_body(graph);
    struct hotcall_node node = {.op = HOTCALL_OP_FOR_EACH, .in = {count.index}};
    return add_with_result(graph, node);
}

void hotcall_graph_if(struct hotcall_graph *graph, hotcall_value a, enum hotcall_test test,
                      hotcall_value b)
{
    open_body(graph);
    struct hotcall_node node = {.op = HOTCALL_OP_IF, .mode = test, .in = {a.index, b.index}};
    add(graph, node);
}

void hotcall_graph_end(struct hotcall_graph *graph)
{
    if (require(graph, graph->depth > 0) && !graph->broken) {
        size_t head = graph->open[--graph->depth];
        graph->nodes[head].length = (uint16_t)(graph->n_nodes - head - 1);
    }
}

sgx_status_t hotcall_run(struct hotcall *runtime, const struct hotcall_graph *graph,
                         size_t *failed_node)
{
    if (graph->broken || graph->depth) {
        if (failed_node) {
            *failed_node = graph->n_nodes;
        }
        return SGX_ERROR_INVALID_PARAMETER;
    }
    struct hotcall_program program = {graph->nodes,   graph->values,   graph->lists,
                                      graph->n_nodes, graph->n_values, graph->n_lists};
    return hotcall_submit(runtime, &program, failed_node);
}
