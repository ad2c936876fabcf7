/* The HotCall runtime: ECalls without a crossing, many ECalls in one, and a cache for results.
 * docs/runtime.md has examples. */
#ifndef HOTCALL_H
#define HOTCALL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hotcall_wire.h"
#include "sgx_eid.h"
#include "sgx_error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Calls. Any number of threads may share one runtime. */

struct hotcall;

enum hotcall_route {
    HOTCALL_ORDINARY, /* each request is one ECall */
    HOTCALL_HOT,      /* a worker polls inside the enclave, on a TCS and a core of its own */
};

/* `enter` is the generated proxy of hotcall_enter. NULL if memory or threads have run out. */
struct hotcall *hotcall_open(sgx_enclave_id_t eid, sgx_status_t (*enter)(sgx_enclave_id_t, void *),
                             enum hotcall_route route);
/* Call it once no request is in flight, and before the enclave is destroyed. */
void hotcall_close(struct hotcall *runtime);

/* Makes the public ECall with this id. There is one argument for each parameter: its bits, or the
 * address of a value wider than 8 bytes. A string is followed by its size with the terminator. */
sgx_status_t hotcall_call(struct hotcall *runtime, uint32_t id, const uint64_t *arguments, size_t n,
                          uint64_t *result);

/* The requests so far that took this route. A hot one falls back when the worker is not free. */
uint64_t hotcall_count(const struct hotcall *runtime, enum hotcall_route route);

/* Graphs: built once, node by node, and run any number of times, each in one transition. */

typedef struct {
    uint8_t index;
} hotcall_value;

typedef struct {
    uint8_t index;
} hotcall_list;

/* Private; start with hotcall_graph_init(). */
struct hotcall_graph {
    size_t n_nodes, n_values, n_lists, depth;
    bool broken;
    size_t open[HOTCALL_MAX_DEPTH];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
};

void hotcall_graph_init(struct hotcall_graph *graph);
hotcall_value hotcall_graph_constant(struct hotcall_graph *graph, uint64_t value);
/* An array of the program's, which must outlive the graph's runs. */
hotcall_list hotcall_graph_list(struct hotcall_graph *graph, const void *array, size_t count,
                                size_t width);
hotcall_value hotcall_graph_call(struct hotcall_graph *graph, uint32_t id,
                                 const hotcall_value *arguments, size_t n);
/* An element 1, 2, 4 or 8 bytes wide; the address of any element; a store to an 8-byte one. */
hotcall_value hotcall_graph_get(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
hotcall_value hotcall_graph_at(struct hotcall_graph *graph, hotcall_list list, hotcall_value at);
void hotcall_graph_put(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                       hotcall_value value);
/* Each opens a body, which hotcall_graph_end() closes. The loop gives its index. */
hotcall_value hotcall_graph_for_each(struct hotcall_graph *graph, hotcall_value count);
void hotcall_graph_if(struct hotcall_graph *graph, hotcall_value a, enum hotcall_test test,
                      hotcall_value b);
void hotcall_graph_end(struct hotcall_graph *graph);

/* A malformed or oversized graph is refused whole. Otherwise the first failure stops it, and
 * `*failed_node`, if given, counts the nodes that were added before the one that failed. */
sgx_status_t hotcall_run(struct hotcall *runtime, const struct hotcall_graph *graph,
                         size_t *failed_node);
/* The same, for a graph that is already in its wire form. */
sgx_status_t hotcall_submit(struct hotcall *runtime, const struct hotcall_program *program,
                            size_t *failed_node);

/* Memoization: a cache of fixed size outside the enclave, safe across threads. */

struct hotcall_cache;

enum hotcall_policy { HOTCALL_FIFO, HOTCALL_LRU };

/* Holds `entries` keys of up to `key_bytes`, each with a value of up to `value_bytes`. */
struct hotcall_cache *hotcall_cache_create(size_t entries, size_t key_bytes, size_t value_bytes,
                                           enum hotcall_policy policy);
void hotcall_cache_destroy(struct hotcall_cache *cache);

/* On a hit, copies the value out. On a miss, gives a ticket: make the call, and store its result
 * with that ticket. If an invalidation came in between, the result may be stale and is dropped. */
bool hotcall_cache_find(struct hotcall_cache *cache, const void *key, size_t key_size, void *value,
                        size_t value_size, uint64_t *ticket);
void hotcall_cache_store(struct hotcall_cache *cache, uint64_t ticket, const void *key,
                         size_t key_size, const void *value, size_t value_size);

/* Invalidate after the call that changed the enclave's state has returned. */
void hotcall_cache_forget(struct hotcall_cache *cache, const void *key, size_t key_size);
void hotcall_cache_clear(struct hotcall_cache *cache);

#ifdef __cplusplus
}
#endif

#endif
