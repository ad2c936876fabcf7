/* Private to the macros: the commonest steps of building a graph. They are inline because, with the
 * types and counts known at compile time, each comes down to a few stores. */
#ifndef CALLFOLD_HOTCALL_INLINE_H
#define CALLFOLD_HOTCALL_INLINE_H

#include "hotcall_graph.h"

/* The macros add these flags to the type codes of hotcall_wire.h. An OPAQUE type is neither an
 * integer nor a pointer. A WIDE type has more than 8 bytes, so a graph value holds its address. */
enum { HOTCALL_BOOL_ = 0x2000, HOTCALL_OPAQUE_ = 0x4000, HOTCALL_WIDE_ = 0x8000 };

#ifdef __cplusplus
extern "C" {
#endif
/* Marks the graph as broken, and returns value 0 in place of the value that could not be added. */
hotcall_value hotcall_overflow_(struct hotcall_graph *graph);
/* Copies a constant of more than 8 bytes into the graph, and returns a value with its address. */
hotcall_value hotcall_wide_literal_(struct hotcall_graph *graph, const void *bytes, size_t size);
/* Adds a node that converts `value` to the type with this `code`, and returns the result. */
hotcall_value hotcall_narrow_(struct hotcall_graph *graph, hotcall_value value, unsigned code);
#ifdef __cplusplus
}
#endif

/* Notes the source line for the nodes that are added next, and returns `graph`. */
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

/* Adds a constant from the bytes of a C object. A graph value always holds its C type's bits
 * extended to 64, with the sign if the type is signed. */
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

/* Converts `value` between two type codes. It adds no node if the conversion cannot change the
 * 64-bit word: the types are the same, or the new type has 8 bytes or holds every value of the
 * old. */
static inline hotcall_value hotcall_convert_(struct hotcall_graph *graph, hotcall_value value,
                                             unsigned from, unsigned to)
{
    unsigned size = to & HOTCALL_SIZE;
    bool loses_sign = (from & HOTCALL_SIGNED) && !(to & HOTCALL_SIGNED);
    bool holds_all = size > (from & HOTCALL_SIZE) && !loses_sign;
    return from == to || size == 8 || holds_all ? value : hotcall_narrow_(graph, value, to);
}

static inline hotcall_value hotcall_call_(struct hotcall_graph *graph, uint32_t id,
                                          const hotcall_value *arguments, size_t n)
{
    size_t index = graph->n_nodes, result = graph->n_values;
    unsigned line = graph->line;
    /* The node is put together as three words in registers, and not member by member in memory. */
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

/* Adds the assignment `target = value`. If `value` is the temporary result of the last node, that
 * node is changed to write to `target` directly, and no node is added. */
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
