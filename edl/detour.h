/* How the fold engine and a tracer behind it tell each other what the uRTS's ABI does not show.
 * Each looks for the other's function by name, and does without if it is not there. */
#ifndef CALLFOLD_EDL_DETOUR_H
#define CALLFOLD_EDL_DETOUR_H

#include <stdbool.h>

#include "urts.h"

/* The values of a trace's `switchless` column. */
enum route {
    ROUTE_ORDINARY,
    ROUTE_INTEL,   /* one of Intel's switchless calls, which may have fallen back unseen */
    ROUTE_HOT,     /* a transition that is no crossing */
    ROUTE_SERVICE, /* a crossing that is no transition, such as a worker's way in */
};

struct detour {
    enum route route;
    bool is_ocall;
    int id;
    sgx_enclave_id_t eid;
    const struct urts_ocall_table *table;
    void *ms;
    sgx_status_t (*make)(struct detour *detour);
    void *context;
    __typeof__(sgx_ecall) *ecall; /* for `make`: the tracer puts one here that it does not record */
    bool fell_back;               /* from `make`: it was an ordinary call after all */
};

/* The tracer's: records `detour->make` as one call. */
sgx_status_t callfold_trace_detour(struct detour *detour);

/* The engine's: the program's own table, for one of the engine's; any other is given back. */
const struct urts_ocall_table *callfold_original_table(const struct urts_ocall_table *table);

#endif
