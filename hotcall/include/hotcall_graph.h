/* Functions that build a graph node by node. A graph is built once, and can then be run any number
 * of times with hotcall_run_reporting(). The macros of hotcall_macros.h build the same graphs, and
 * also check types.
 *
 * No building function reports an error. Misuse, or exceeding a limit of hotcall_wire.h, marks the
 * graph as broken, and a broken graph is refused when it is run. */
#ifndef CALLFOLD_HOTCALL_GRAPH_H
#define CALLFOLD_HOTCALL_GRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hotcall_wire.h"
#include "sgx_error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How the run of a graph went. After a success, every member but `calls` is 0. */
struct hotcall_report {
    sgx_status_t status;
    size_t node;    /* the index of the node that failed, in the order of adding */
    unsigned line;  /* the source line of the macro that added the failed node */
    uint64_t round; /* the round of the innermost loop around the failed node, from 0 */
    uint64_t calls; /* how many ECalls succeeded */
};

/* Names one of a graph's 64-bit variables, which hold constants and results during a run. */
typedef struct {
    uint8_t index;
} hotcall_value;

/* Names an array of the program's that a graph can read and write. See hotcall_graph_list(). */
typedef struct {
    uint8_t index;
} hotcall_list;

/* A graph. Its members are private; start one with hotcall_graph_init(). */
struct hotcall_graph {
    /* The counters that change together, n_nodes and n_values, must not be neighbours. Compilers
     * would load both as one vector, which stalls the processor. */
    size_t n_nodes, n_lists, n_values, depth;
    /* The index of the last node's result while it is a temporary that no variable refers to, or
     * else 0. An assignment can then redirect that node's result, and needs no node to copy it. */
    size_t unnamed;
    bool broken;
    unsigned line, broken_line;
    struct hotcall_report *outcome; /* the report that HOTCALL_BUNDLE fills */
    size_t open[HOTCALL_MAX_DEPTH]; /* the nodes whose bodies are not closed yet */
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
    unsigned lines[HOTCALL_MAX_NODES];
};

/* Makes `graph` an empty graph. A graph holds no resources, so it needs no freeing. */
void hotcall_graph_init(struct hotcall_graph *graph);

/* Returns a new variable that holds `value` at the start of each run. It is constant unless the
 * graph assigns to it. */
hotcall_value hotcall_graph_constant(struct hotcall_graph *graph, uint64_t value);
/* Adds the assignment `target = value`. */
void hotcall_graph_set(struct hotcall_graph *graph, hotcall_value target, hotcall_value value);
/* Adds the operation `a op b`, and returns its result. `op` is from HOTCALL_OP_ADD to
 * HOTCALL_OP_XOR. The result is converted to `type`, a type code of hotcall_wire.h; 0 keeps all 64
 * bits. */
hotcall_value hotcall_graph_compute(struct hotcall_graph *graph, hotcall_value a,
                                    enum hotcall_op op, hotcall_value b, unsigned type);
/* Adds the comparison `a test b`, and returns its result, which is 1 or 0. */
hotcall_value hotcall_graph_test(struct hotcall_graph *graph, hotcall_value a,
                                 enum hotcall_test test, hotcall_value b);

/* Adds the ECall `id`, and returns its result. The `n` arguments are as for hotcall_call(). */
hotcall_value hotcall_graph_call(struct hotcall_graph *graph, uint32_t id,
                                 const hotcall_value *arguments, size_t n);
/* Returns the status of a call, and lets the graph go on if that call fails; the call's result is
 * then 0. `call` must be the result of the node that was added last. */
hotcall_value hotcall_graph_status(struct hotcall_graph *graph, hotcall_value call);

/* Gives the graph access to an array of `count` elements of `width` bytes each. The array is not
 * copied, so it must outlive the graph's runs. An index out of its range stops the graph. */
hotcall_list hotcall_graph_list(struct hotcall_graph *graph, const void *array, size_t count,
                                size_t width);
/* Adds a read of `list[at]`, and returns the element. It is read as an unsigned number of up to 8
 * bytes, unless hotcall_graph_type() follows. */
hotcall_value hotcall_graph_get(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
/* Adds the store `list[at] = value`, to an element of up to 8 bytes. */
void hotcall_graph_put(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                       hotcall_value value);
/* Adds the computation of `&list[at]`, and returns that address. Elements may have any width. */
hotcall_value hotcall_graph_at(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
/* Adds a store of `n` values to consecutive elements from `list[at]` on, which also advances the
 * variable `at` by `n`. The list's elements must be aligned 8-byte words. */
void hotcall_graph_append(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                          const hotcall_value *values, size_t n);
/* Adds a step that cuts trailing zeroes: while the two elements before `list[end]` are both 0, it
 * lowers the variable `end` by 2, and by no more than `most` in all. The list's elements must be
 * aligned 8-byte words. */
void hotcall_graph_trim(struct hotcall_graph *graph, hotcall_list list, hotcall_value end,
                        hotcall_value most);
/* Sets the type code (see hotcall_wire.h) of the get, put or for_each that was added last. A get or
 * a put then accesses only that many bytes at the start of the element. A for_each with a signed
 * type takes a negative count as 0. */
void hotcall_graph_type(struct hotcall_graph *graph, unsigned type);

/* Opens a loop of `count` rounds, and returns its index, which counts from 0. The loop's body is
 * what is added up to the matching hotcall_graph_end(). */
hotcall_value hotcall_graph_for_each(struct hotcall_graph *graph, hotcall_value count);
/* Opens a loop that repeats until a hotcall_graph_break(). Close it with hotcall_graph_end(). */
void hotcall_graph_loop(struct hotcall_graph *graph);
/* Opens a body that runs only if `a test b` holds. Close it with hotcall_graph_end(). */
void hotcall_graph_if(struct hotcall_graph *graph, hotcall_value a, enum hotcall_test test,
                      hotcall_value b);
/* Closes the body of a hotcall_graph_if(), and opens the body that runs if its test fails. */
void hotcall_graph_else(struct hotcall_graph *graph);
/* Closes the innermost open body. A graph with a body left open is refused. */
void hotcall_graph_end(struct hotcall_graph *graph);
/* Adds a jump out of the innermost loop. */
void hotcall_graph_break(struct hotcall_graph *graph);
/* Adds a jump to the next round of the innermost loop. */
void hotcall_graph_continue(struct hotcall_graph *graph);

#ifdef __cplusplus
}
#endif

#endif
