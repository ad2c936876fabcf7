/* Helpers for the code that adds nodes to a graph. */
#ifndef HOTCALL_BUILDER_H
#define HOTCALL_BUILDER_H

#include "../common/words.h"
#include "hotcall_inline.h"

static const hotcall_value ZERO = {0};

/* Returns `condition`, and marks the graph as broken if that is false. The graph keeps the source
 * line of its first such failure, for the report. */
INLINE bool require(struct hotcall_graph *graph, bool condition)
{
    if (!condition && !graph->broken) {
        graph->broken = true;
        graph->broken_line = graph->line;
    }
    return condition;
}

INLINE struct hotcall_node *last_node(struct hotcall_graph *graph)
{
    return &graph->nodes[graph->n_nodes - 1];
}

#endif
