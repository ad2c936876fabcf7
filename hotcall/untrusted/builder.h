#ifndef HOTCALL_BUILDER_H
#define HOTCALL_BUILDER_H

#include "../common/words.h"
#include "hotcall_inline.h"

static const hotcall_value ZERO = {0};

/* A broken graph keeps the line at which it broke. */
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
