/* Graphs: built once, node by node, and run any number of times. Running past a limit only marks
 * a graph as broken, so no step needs checking. The macros of hotcall_macros.h add types. */
#ifndef HOTCALL_GRAPH_H
#define HOTCALL_GRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hotcall_wire.h"
#include "sgx_error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All of it is 0 after a success, but for `calls`. */
struct hotcall_report {
    sgx_status_t status;
    size_t node;    /* how many nodes were added before the one that failed */
    unsigned line;  /* where a macro added that one */
    uint64_t round; /* of the innermost loop around it, from 0 */
    uint64_t calls; /* how many succeeded */
};

typedef struct {
    uint8_t index;
} hotcall_value;

typedef struct {
    uint8_t index;
} hotcall_list;

/* Private; start with hotcall_graph_init(). */
struct hotcall_graph {
    /* Those that change together lie apart, or compilers load them as a vector, which stalls. */
    size_t n_nodes, n_lists, n_values, depth;
    size_t unnamed; /* the last node's result, while nothing else can refer to it */
    bool broken;
    unsigned line, broken_line;
    struct hotcall_report *outcome;
    size_t open[HOTCALL_MAX_DEPTH];
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
    unsigned lines[HOTCALL_MAX_NODES];
};

void hotcall_graph_init(struct hotcall_graph *graph);

/* Every value starts each run as a constant, and can be set. */
hotcall_value hotcall_graph_constant(struct hotcall_graph *graph, uint64_t value);
void hotcall_graph_set(struct hotcall_graph *graph, hotcall_value target, hotcall_value value);
/* `op` is from HOTCALL_OP_ADD to HOTCALL_OP_XOR. Types are as in hotcall_wire.h. */
hotcall_value hotcall_graph_compute(struct hotcall_graph *graph, hotcall_value a,
                                    enum hotcall_op op, hotcall_value b, unsigned type);
hotcall_value hotcall_graph_test(struct hotcall_graph *graph, hotcall_value a,
                                 enum hotcall_test test, hotcall_value b);

hotcall_value hotcall_graph_call(struct hotcall_graph *graph, uint32_t id,
                                 const hotcall_value *arguments, size_t n);
/* The status of the call that was just added. If that fails, it gives 0 and the graph goes on. */
hotcall_value hotcall_graph_status(struct hotcall_graph *graph, hotcall_value call);

/* An array of the program's, which must outlive the graph's runs. */
hotcall_list hotcall_graph_list(struct hotcall_graph *graph, const void *array, size_t count,
                                size_t width);
/* An element of up to 8 bytes, unsigned; a store to one; the address of any element. */
hotcall_value hotcall_graph_get(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
void hotcall_graph_put(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                       hotcall_value value);
hotcall_value hotcall_graph_at(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
/* Stores `n` values from the index `at` on, and advances that. The list is of aligned words. */
void hotcall_graph_append(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                          const hotcall_value *values, size_t n);
/* In such a list, moves the index `end` back over pairs of zeroes, by `most` words at most. */
void hotcall_graph_trim(struct hotcall_graph *graph, hotcall_list list, hotcall_value end,
                        hotcall_value most);
/* Gives a type to the get, put or for_each that was just added. */
void hotcall_graph_type(struct hotcall_graph *graph, unsigned type);

/* Each opens a body, which hotcall_graph_end() closes. The counted loop gives its index. */
hotcall_value hotcall_graph_for_each(struct hotcall_graph *graph, hotcall_value count);
void hotcall_graph_loop(struct hotcall_graph *graph);
void hotcall_graph_if(struct hotcall_graph *graph, hotcall_value a, enum hotcall_test test,
                      hotcall_value b);
/* Closes the body of an IF, and opens the other. */
void hotcall_graph_else(struct hotcall_graph *graph);
void hotcall_graph_end(struct hotcall_graph *graph);
void hotcall_graph_break(struct hotcall_graph *graph);
void hotcall_graph_continue(struct hotcall_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
