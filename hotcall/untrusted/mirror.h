/* The copy of a graph that a worker reads. A program builds much the same graph time after time,
 * and each line that it writes has to cross between the two cores twice. Here only the words that
 * differ are written, so the worker keeps the other lines. */
#ifndef HOTCALL_MIRROR_H
#define HOTCALL_MIRROR_H

#include <string.h>

#include "../common/words.h"
#include "hotcall_graph.h"

enum { MIRRORS = 5 }; /* so that a few graphs can take turns */

struct mirror {
    _Alignas(128) uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
};

INLINE uint64_t reflect(void *mirror, const void *original, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        if (memcmp((char *)mirror + at, (const char *)original + at, sizeof(uint64_t)) != 0) {
            memcpy((char *)mirror + at, (const char *)original + at, sizeof(uint64_t));
        }
    }
    return (uintptr_t)mirror;
}

/* Points a request's words at the copy. */
INLINE void mirror_graph(struct mirror *mirrors, const struct hotcall_graph *graph, uint64_t *words)
{
    struct mirror *mirror = &mirrors[graph->n_nodes % MIRRORS];
    words[0] = reflect(mirror->nodes, graph->nodes, graph->n_nodes * sizeof *graph->nodes);
    words[1] = reflect(mirror->values, graph->values, graph->n_values * sizeof *graph->values);
    words[2] = reflect(mirror->lists, graph->lists, graph->n_lists * sizeof *graph->lists);
}

#endif
