/* Private to the macros: the commonest steps of building a graph. Inlined, with their types and
 * counts known, they come to a few stores. */
#ifndef HOTCALL_INLINE_H
#define HOTCALL_INLINE_H

#include "hotcall_graph.h"

/* A type's code is as in hotcall_wire.h, with these. An opaque type is no integer or pointer, and
 * a wide one stands in a value by its address. */
enum { HOTCALL_BOOL_ = 0x2000, HOTCALL_OPAQUE_ = 0x4000, HOTCALL_WIDE_ = 0x8000 };

#ifdef __cplusplus
extern "C" {
#endif
/* Marks the graph as broken, and gives value 0. */
hotcall_value hotcall_overflow_(struct hotcall_graph *graph);
hotcall_value hotcall_wide_literal_(struct hotcall_graph *graph, const void *bytes, size_t size);
hotcall_value hotcall_narrow_(struct hotcall_graph *graph, hotcall_value value, unsigned code);
#ifdef __cplusplus
}
#endif

static inline struct hotcall_graph *hotcall_at_line_(struct hotcall_graph *graph, unsigned line)
{
    graph->line = line;
    return graph;
}

static inline hotcall_value hotcall_value_(size_t index)
{
    hotcall_value value = {(uint8_t)index};
    return value;
}

static inline hotcall_value hotcall_constant_(struct hotcall_graph *graph, uint64_t word)
{
    size_t index = graph->n_values;
    if (index == HOTCALL_MAX_VALUES) {
        return hotcall_overflow_(graph);
    }
    graph->n_values = index + 1;
    graph->values[index] = word;
    return hotcall_value_(index);
}

/* A value always holds its C type's bits, extended to the whole word. */
static inline hotcall_value hotcall_literal_(struct hotcall_graph *graph, const void *bytes,
                                             size_t size, unsigned code)
{
    uint64_t word = 0, sign;
    if (size > sizeof word) {
        return hotcall_wide_literal_(graph, bytes, size);
    }
    __builtin_memcpy(&word, bytes, size);
    sign = code & HOTCALL_SIGNED ? (uint64_t)1 << (8 * size - 1) : 0;
    return hotcall_constant_(graph, (word ^ sign) - sign);
}

static inline hotcall_value hotcall_convert_(struct hotcall_graph *graph, hotcall_value value,
                                             unsigned from, unsigned to)
{
    unsigned size = to & HOTCALL_SIZE;
    bool holds_all = size > (from & HOTCALL_SIZE) && (to | ~from) & HOTCALL_SIGNED;
    return from == to || size == 8 || holds_all ? value : hotcall_narrow_(graph, value, to);
}

static inline hotcall_value hotcall_call_(struct hotcall_graph *graph, uint32_t id,
                                          const hotcall_value *arguments, size_t n)
{
    size_t index = graph->n_nodes, result = graph->n_values;
    unsigned line = graph->line;
    /* The node's three words, made in registers. */
    uint64_t words[3] = {HOTCALL_OP_CALL | result << 8 | (uint64_t)id << 32, 0, 0};
    if (index == HOTCALL_MAX_NODES || result == HOTCALL_MAX_VALUES || id > UINT16_MAX ||
        n > HOTCALL_MAX_ARGUMENTS) {
        return hotcall_overflow_(graph);
    }
    for (size_t i = 0; i < n; i++) {
        words[1 + i / 8] |= (uint64_t)arguments[i].index << i % 8 * 8;
    }
    graph->n_nodes = index + 1;
    graph->n_values = result + 1;
    graph->unnamed = result;
    graph->values[result] = 0;
    graph->lines[index] = line;
    for (size_t i = 0; i < 3; i++) {
        __builtin_memcpy((char *)&graph->nodes[index] + 8 * i, &words[i], 8);
    }
    return hotcall_value_(result);
}

/* A result that has no name yet is made in place. */
static inline void hotcall_assign_(struct hotcall_graph *graph, hotcall_value target,
                                   hotcall_value value)
{
    size_t last = graph->n_nodes - 1;
    if (!value.index || value.index != graph->unnamed) {
        hotcall_graph_set(graph, target, value);
        return;
    }
    if (value.index == graph->n_values - 1) {
        graph->n_values = value.index;
    }
    graph->unnamed = 0;
    graph->nodes[last].target = target.index;
}

#endif
