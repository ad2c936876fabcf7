/* The fold engine: applies a plan to one enclave's ECalls, from any number of threads, by the
 * rules in docs/plans.md. `callfold run` and `callfold replay` both drive it. */
#ifndef FOLD_H
#define FOLD_H

#include <stdbool.h>

#include "hotcall.h"
#include "plan.h"
#include "urts.h"

struct fold;
typedef __typeof__(sgx_ecall) fold_entry;

struct fold_setup {
    const struct fold_plan *plan;
    struct fold_tally *tallies;
    struct fold_totals *totals;
    sgx_enclave_id_t eid;
    const struct urts_ocall_table *table;
    fold_entry *ecall;
    int runtime_ecall; /* the id of hotcall_enter; if it is negative, only memoize applies */
    bool verify;       /* make the calls that a cache could answer, and compare */
    bool deadlines;
};

/* Before the enclave's first ECall, since the uRTS keeps the first OCall table that it is given.
 * NULL if resources have run out. */
struct fold *fold_open(const struct fold_setup *setup);

/* `entry` is the uRTS's function that the program called. */
sgx_status_t fold_ecall(struct fold *fold, int id, void *ms, fold_entry *entry);
void fold_flush(struct fold *fold);
/* Flushes, and leaves all later calls as they are. */
void fold_stop(struct fold *fold);
/* After fold_stop(), once no call is in flight, and before the enclave is destroyed. */
void fold_close(struct fold *fold);

/* For a replay's bundles, which have one thread: flush, submit a graph, and name its calls. */
struct hotcall *fold_runtime(const struct fold *fold, enum hotcall_route route);
void fold_invalidate(struct fold *fold, int id, void *ms);
size_t fold_queued(const struct fold *fold);

#endif
