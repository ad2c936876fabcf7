/* The HotCall runtime: ECalls without a crossing, many ECalls in one, and a cache for results.
 * This header brings in all of it; docs/runtime.md has examples. */
#ifndef HOTCALL_H
#define HOTCALL_H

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

/* Any number of threads may share one runtime. */
struct hotcall;

enum hotcall_route {
    /* Each request is one ECall. */
    HOTCALL_ORDINARY,
    /* While requests are frequent and a core is spare, a worker polls inside the enclave, on a TCS
     * of its own. A request that finds it asleep, busy or without a core is one ECall. */
    HOTCALL_HOT,
    /* For a worker with a core set aside: a request wakes it and waits, unless it is busy. */
    HOTCALL_DEDICATED,
};

/* `enter` is the generated proxy of hotcall_enter. NULL if memory or threads have run out. */
struct hotcall *hotcall_open(sgx_enclave_id_t eid, sgx_status_t (*enter)(sgx_enclave_id_t, void *),
                             enum hotcall_route route);
/* Ends the workers, once they have answered what they began. Other threads may go on calling:
 * every call is then an ordinary one, and the enclave may be destroyed under them. */
void hotcall_stop(struct hotcall *runtime);
/* Stops, waits for the requests in flight, and frees. No request may begin from here on, and the
 * caller must not be inside one. */
void hotcall_close(struct hotcall *runtime);

/* Makes the public ECall with this id. There is one argument for each parameter: its bits, or the
 * address of a value wider than 8 bytes. A string is followed by its size with the terminator. */
sgx_status_t hotcall_call(struct hotcall *runtime, uint32_t id, const uint64_t *arguments, size_t n,
                          uint64_t *result);

/* The requests so far that took the ordinary route, or the hot one. */
uint64_t hotcall_count(const struct hotcall *runtime, enum hotcall_route route);

/* Runs a graph, in one transition. A malformed or oversized one is refused whole. Otherwise the
 * first failure stops it; what the calls before it did stays done. */
sgx_status_t hotcall_run_reporting(struct hotcall *runtime, const struct hotcall_graph *graph,
                                   struct hotcall_report *report);
/* The same, for a graph that is already in its wire form. */
sgx_status_t hotcall_submit_reporting(struct hotcall *runtime,
                                      const struct hotcall_program *program,
                                      struct hotcall_report *report);
/* For callers that want no more of the report than its node, or nothing. */
sgx_status_t hotcall_run(struct hotcall *runtime, const struct hotcall_graph *graph,
                         size_t *failed_node);
sgx_status_t hotcall_submit(struct hotcall *runtime, const struct hotcall_program *program,
                            size_t *failed_node);

/* Hot OCalls: a worker outside the enclave runs `bridge`, as found in the program's OCall table,
 * whenever it is free; NULL turns that off. It works on any route, for one runtime of an enclave
 * at a time. The OCall must not block, make ECalls, or care which thread runs it. */
typedef sgx_status_t hotcall_ocall_bridge(void *ms);
sgx_status_t hotcall_choose_ocall(struct hotcall *runtime, uint32_t id,
                                  hotcall_ocall_bridge *bridge);
/* The enclave cannot wake that worker, which looks for work at least every 16 ms. This wakes it
 * now, and costs next to nothing if it is awake: call it before a burst, or in the OCall itself. */
void hotcall_expect_ocalls(struct hotcall *runtime);
/* The OCalls so far that the worker ran. */
uint64_t hotcall_count_ocalls(const struct hotcall *runtime);

#ifdef __cplusplus
}
#endif

#include "hotcall_single.h"
#ifndef HOTCALL_TRUSTED
#include "hotcall_macros.h"
#endif

#endif
