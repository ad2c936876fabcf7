/* The HotCall runtime makes ECalls through a polling worker, runs many ECalls in one transition,
 * and caches their results. This header includes the whole interface; docs/runtime.md has examples.
 *
 * A "request" is one message from the program to the runtime's half in the enclave, such as a
 * single call or a whole graph. */
#ifndef CALLFOLD_HOTCALL_RUNTIME_H
#define CALLFOLD_HOTCALL_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "hotcall_cache.h"
#include "hotcall_graph.h"
#include "hotcall_wire.h"
#include "sgx_eid.h"
#include "sgx_error.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The runtime for one enclave. Any number of threads may share it. */
struct hotcall;

/* How a runtime's requests get into the enclave. */
enum hotcall_route {
    /* Each request is one ECall. */
    HOTCALL_ORDINARY,
    /* While requests are frequent and a core is spare, a worker polls for them inside the enclave,
     * on a TCS of its own. If the worker is asleep, busy or not scheduled on a core, the request
     * falls back to one ECall. */
    HOTCALL_HOT,
    /* From the first request on, the worker polls and never sleeps. A request waits for it, and
     * falls back to an ECall only if it is busy. Use this route if a core is set aside for it. */
    HOTCALL_DEDICATED,
};

/* Creates a runtime for the enclave `eid`. For `enter`, pass hotcall_enter, the proxy that is
 * generated from hotcall.edl. Returns NULL if memory or the worker's thread cannot be had. */
struct hotcall *hotcall_open(sgx_enclave_id_t eid, sgx_status_t (*enter)(sgx_enclave_id_t, void *),
                             enum hotcall_route route);
/* Ends the runtime's workers, and returns once they have answered the requests that they began.
 * Other threads may go on using the runtime, whose requests are ordinary ECalls from then on. So
 * the enclave may be destroyed while those threads are still calling. */
void hotcall_stop(struct hotcall *runtime);
/* Ends the runtime's workers, waits for the requests in flight, and frees the runtime. No thread
 * may begin a request once this is called, and the caller must not be inside a request, such as in
 * one of its OCalls. A NULL runtime is ignored. */
void hotcall_close(struct hotcall *runtime);

/* Makes the public ECall `id` and returns its status. On success, stores its result in `*result`,
 * unless `result` is NULL. HOTCALL_NOW does the same by name and with types.
 *
 * `arguments` has `n` words, one for each parameter: the value's bits, or its address if it is
 * wider than 8 bytes. A string takes two words: its address, and then its size in bytes with the
 * terminator. */
sgx_status_t hotcall_call(struct hotcall *runtime, uint32_t id, const uint64_t *arguments, size_t n,
                          uint64_t *result);

/* Returns how many requests so far were made by ECall, if `route` is HOTCALL_ORDINARY. For either
 * other route, returns how many the worker answered. */
uint64_t hotcall_count(const struct hotcall *runtime, enum hotcall_route route);

/* Runs a graph in one transition, fills `report`, and returns the report's status. A malformed or
 * oversized graph is refused before any of it runs. Otherwise the first failure stops the graph,
 * and the effects of the calls before the failure remain. */
sgx_status_t hotcall_run_reporting(struct hotcall *runtime, const struct hotcall_graph *graph,
                                   struct hotcall_report *report);
/* Runs a graph as hotcall_run_reporting() does, but takes it as the raw arrays that hotcall_wire.h
 * describes. The report's `line` is always 0. */
sgx_status_t hotcall_submit_reporting(struct hotcall *runtime,
                                      const struct hotcall_program *program,
                                      struct hotcall_report *report);
/* Runs a graph as hotcall_run_reporting() does, and returns its status. In place of a report, it
 * stores the index of the node that failed in `*failed_node`, unless that pointer is NULL. */
sgx_status_t hotcall_run(struct hotcall *runtime, const struct hotcall_graph *graph,
                         size_t *failed_node);
/* Runs a graph as hotcall_run() does, but takes it as the raw arrays of hotcall_wire.h. */
sgx_status_t hotcall_submit(struct hotcall *runtime, const struct hotcall_program *program,
                            size_t *failed_node);

/* An OCall's bridge, as found in the program's OCall table. `ms` is the marshalling struct. */
typedef sgx_status_t hotcall_ocall_bridge(void *ms);
/* Makes the OCall `id` hot: a second worker, outside the enclave, runs `bridge` for it whenever
 * that worker is awake and free. A NULL `bridge` makes the OCall ordinary again. The OCall must not
 * block, make ECalls, or care which thread runs it.
 *
 * Hot OCalls work on any route, but only one runtime of an enclave can have them at a time.
 * HOTCALL_CHOOSE_OCALL chooses an OCall by name. */
sgx_status_t hotcall_choose_ocall(struct hotcall *runtime, uint32_t id,
                                  hotcall_ocall_bridge *bridge);
/* Wakes the worker that runs hot OCalls. The enclave cannot wake it, and by itself it may take 16
 * ms to look for work. So call this before a burst of OCalls, or in the OCall itself. It costs next
 * to nothing if the worker is awake. */
void hotcall_expect_ocalls(struct hotcall *runtime);
/* Returns how many OCalls the worker for hot OCalls has run so far. */
uint64_t hotcall_count_ocalls(const struct hotcall *runtime);

#ifdef __cplusplus
}
#endif

#include "hotcall_single.h"
#ifndef HOTCALL_TRUSTED
#include "hotcall_macros.h"
#endif

#endif
