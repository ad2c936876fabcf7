/* A mirror is the copy of a graph that the worker reads. A program builds much the same graph time
 * after time, and each cache line that it writes must travel between the two cores twice. Only the
 * words that differ are written to the mirror, so the other lines stay in the worker's cache. */
#ifndef HOTCALL_MIRROR_H
#define HOTCALL_MIRROR_H

#include <string.h>

#include "../common/words.h"
#include "hotcall_graph.h"

enum { MIRRORS = 5 }; /* several, so that a few graphs can alternate */

struct mirror {
    _Alignas(128) uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
};

/* Makes `mirror` equal to `original`, and returns the mirror's address. */
INLINE uint64_t copy_changed_words(void *mirror, const void *original, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        if (memcmp((char *)mirror + at, (const char *)original + at, sizeof(uint64_t)) != 0) {
            memcpy((char *)mirror + at, (const char *)original + at, sizeof(uint64_t));
        }
    }
    return (uintptr_t)mirror;
}

/* Copies a graph to the mirror that its node count picks. `words` receives the addresses of the
 * copy's nodes, values and lists, for the request. */
INLINE void mirror_graph(struct mirror *mirrors, const struct hotcall_graph *graph, uint64_t *words)
{
    struct mirror *mirror = &mirrors[graph->n_nodes % MIRRORS];
    words[0] =
        copy_changed_words(mirror->nodes, graph->nodes, graph->n_nodes * sizeof *graph->nodes);
    words[1] =
        copy_changed_words(mirror->values, graph->values, graph->n_values * sizeof *graph->values);
    words[2] =
        copy_changed_words(mirror->lists, graph->lists, graph->n_lists * sizeof *graph->lists);
}

#endif
