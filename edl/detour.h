/* The interface between the engine and a tracer in the same process. A "detour" is a call that the
 * engine reports to the tracer itself, because the uRTS's ABI would not show the call or its route.
 * Each side looks for the other's function by name, and does without it if it is absent. */
#ifndef CALLFOLD_EDL_DETOUR_H
#define CALLFOLD_EDL_DETOUR_H

#include <stdbool.h>

#include "urts.h"

/* The values of a trace's `switchless` column. */
enum route {
    ROUTE_ORDINARY,
    ROUTE_INTEL,   /* one of Intel's switchless calls, which may have fallen back unseen */
    ROUTE_HOT,     /* a call through a worker, which does not enter or leave the enclave */
    ROUTE_SERVICE, /* the runtime's own entry, such as a worker's, which is no transition */
};

struct detour {
    enum route route;
    bool is_ocall;
    int id;
    sgx_enclave_id_t eid;
    const struct urts_ocall_table *table;
    void *ms;
    sgx_status_t (*make)(struct detour *detour); /* makes the call */
    void *context;
    /* The tracer sets this to an sgx_ecall that it does not record, for `make` to use. */
    __typeof__(sgx_ecall) *ecall;
    bool fell_back; /* set by `make` if the call was an ordinary one after all */
};

/* The tracer defines this. It runs `detour->make`, records it as one call, and returns its
 * status. */
sgx_status_t callfold_trace_detour(struct detour *detour);

/* The engine defines this. Given an OCall table that the engine put in place of the program's, it
 * returns the program's table. It returns any other table unchanged. */
const struct urts_ocall_table *callfold_original_table(const struct urts_ocall_table *table);

#endif
