/* The functions of hotcall_graph.h, which build a graph. */
#include "builder.h"

void hotcall_graph_init(struct hotcall_graph *graph)
{
    graph->n_nodes = graph->n_lists = graph->depth = graph->unnamed = graph->line = 0;
    graph->broken = false;
    /* Value 0 always exists, so that the operands that a node does not use can name it. */
    graph->n_values = 1;
    graph->values[0] = 0;
}

hotcall_value hotcall_overflow_(struct hotcall_graph *graph)
{
    require(graph, false);
    return ZERO;
}

hotcall_value hotcall_graph_constant(struct hotcall_graph *graph, uint64_t value)
{
    return hotcall_constant_(graph, value);
}

/* Appends a node and returns it. If the graph is full, this marks it as broken and overwrites its
 * last node, so that callers need no check. */
INLINE struct hotcall_node *add(struct hotcall_graph *graph, enum hotcall_op op, hotcall_value a,
                                hotcall_value b)
{
    if (require(graph, graph->n_nodes < HOTCALL_MAX_NODES)) {
        graph->n_nodes++;
    }
    graph->lines[graph->n_nodes - 1] = graph->line;
    graph->unnamed = 0;
    struct hotcall_node *node = last_node(graph);
    *node = (struct hotcall_node){.op = (uint8_t)op, .in = {a.index, b.index}};
    return node;
}

/* Gives the node a new temporary value as its target, and returns that value. */
INLINE hotcall_value result_of(struct hotcall_graph *graph, struct hotcall_node *node)
{
    hotcall_value result = hotcall_constant_(graph, 0);
    graph->unnamed = node->target = result.index;
    return result;
}

void hotcall_graph_set(struct hotcall_graph *graph, hotcall_value target, hotcall_value value)
{
    add(graph, HOTCALL_OP_ADD, value, ZERO)->target = target.index;
}

hotcall_value hotcall_graph_compute(struct hotcall_graph *graph, hotcall_value a,
                                    enum hotcall_op op, hotcall_value b, unsigned type)
{
    require(graph, op >= HOTCALL_OP_ADD && op <= HOTCALL_OP_XOR);
    struct hotcall_node *node = add(graph, op, a, b);
    hotcall_graph_type(graph, type);
    return result_of(graph, node);
}

hotcall_value hotcall_graph_test(struct hotcall_graph *graph, hotcall_value a,
                                 enum hotcall_test test, hotcall_value b)
{
    struct hotcall_node *node = add(graph, HOTCALL_OP_TEST, a, b);
    node->mode = (uint8_t)test;
    return result_of(graph, node);
}

hotcall_value hotcall_graph_call(struct hotcall_graph *graph, uint32_t id,
                                 const hotcall_value *arguments, size_t n)
{
    return hotcall_call_(graph, id, arguments, n);
}

hotcall_value hotcall_graph_status(struct hotcall_graph *graph, hotcall_value call)
{
    if (!require(graph, graph->n_nodes && last_node(graph)->op == HOTCALL_OP_CALL &&
                            last_node(graph)->target == call.index)) {
        return ZERO;
    }
    struct hotcall_node *node = last_node(graph);
    if (!node->mode) {
        node->mode = 1;
        node->list = hotcall_constant_(graph, 0).index;
    }
    return (hotcall_value){node->list};
}

hotcall_list hotcall_graph_list(struct hotcall_graph *graph, const void *array, size_t count,
                                size_t width)
{
    size_t i = 0;
    for (const struct hotcall_array *list = graph->lists; i < graph->n_lists; i++, list++) {
        if (list->address == (uintptr_t)array && list->count == count && list->width == width) {
            return (hotcall_list){(uint8_t)i};
        }
    }
    if (!require(graph, i < HOTCALL_MAX_LISTS)) {
        return (hotcall_list){0};
    }
    graph->lists[graph->n_lists++] = (struct hotcall_array){(uintptr_t)array, count, width};
    return (hotcall_list){(uint8_t)i};
}

hotcall_value hotcall_graph_get(struct hotcall_graph *graph, hotcall_list list, hotcall_value at)
{
    add(graph, HOTCALL_OP_GET, at, ZERO)->list = list.index;
    return result_of(graph, last_node(graph));
}

hotcall_value hotcall_graph_at(struct hotcall_graph *graph, hotcall_list list, hotcall_value at)
{
    add(graph, HOTCALL_OP_AT, at, ZERO)->list = list.index;
    return result_of(graph, last_node(graph));
}

void hotcall_graph_put(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                       hotcall_value value)
{
    add(graph, HOTCALL_OP_PUT, at, value)->list = list.index;
}

void hotcall_graph_append(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                          const hotcall_value *values, size_t n)
{
    for (size_t done = 0; done < n; done += last_node(graph)->mode) {
        struct hotcall_node *node = add(graph, HOTCALL_OP_APPEND, ZERO, ZERO);
        node->list = list.index;
        node->target = at.index;
        node->mode = (uint8_t)(n - done < sizeof node->in ? n - done : sizeof node->in);
        for (size_t i = 0; i < node->mode; i++) {
            node->in[i] = values[done + i].index;
        }
    }
}

void hotcall_graph_trim(struct hotcall_graph *graph, hotcall_list list, hotcall_value end,
                        hotcall_value most)
{
    struct hotcall_node *node = add(graph, HOTCALL_OP_TRIM, most, ZERO);
    node->list = list.index;
    node->target = end.index;
}

void hotcall_graph_type(struct hotcall_graph *graph, unsigned type)
{
    if (require(graph, graph->n_nodes && last_node(graph)->op != HOTCALL_OP_CALL)) {
        last_node(graph)->function = (uint16_t)(type & (HOTCALL_SIZE | HOTCALL_SIGNED));
    }
}

static struct hotcall_node *open_body(struct hotcall_graph *graph, enum hotcall_op op,
                                      hotcall_value a, hotcall_value b)
{
    if (require(graph, graph->depth < HOTCALL_MAX_DEPTH)) {
        graph->open[graph->depth++] = graph->n_nodes;
    }
    return add(graph, op, a, b);
}

hotcall_value hotcall_graph_for_each(struct hotcall_graph *graph, hotcall_value count)
{
    hotcall_value index = hotcall_constant_(graph, 0);
    open_body(graph, HOTCALL_OP_FOR_EACH, count, ZERO)->target = index.index;
    return index;
}

void hotcall_graph_loop(struct hotcall_graph *graph)
{
    open_body(graph, HOTCALL_OP_LOOP, ZERO, ZERO);
}

void hotcall_graph_if(struct hotcall_graph *graph, hotcall_value a, enum hotcall_test test,
                      hotcall_value b)
{
    open_body(graph, HOTCALL_OP_IF, a, b)->mode = (uint8_t)test;
}

void hotcall_graph_else(struct hotcall_graph *graph)
{
    require(graph, graph->depth && !graph->broken &&
                       graph->nodes[graph->open[graph->depth - 1]].op == HOTCALL_OP_IF);
    hotcall_graph_end(graph);
    open_body(graph, HOTCALL_OP_ELSE, ZERO, ZERO);
}

void hotcall_graph_end(struct hotcall_graph *graph)
{
    graph->unnamed = 0;
    if (require(graph, graph->depth > 0) && !graph->broken) {
        size_t head = graph->open[--graph->depth];
        graph->nodes[head].length = (uint16_t)(graph->n_nodes - head - 1);
        if (last_node(graph)->op == HOTCALL_OP_ELSE) { /* drop an ELSE with an empty body */
            graph->n_nodes--;
        }
    }
}

void hotcall_graph_break(struct hotcall_graph *graph)
{
    add(graph, HOTCALL_OP_BREAK, ZERO, ZERO);
}

void hotcall_graph_continue(struct hotcall_graph *graph)
{
    add(graph, HOTCALL_OP_CONTINUE, ZERO, ZERO);
}
