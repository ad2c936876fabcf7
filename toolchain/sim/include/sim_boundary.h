/* The contract between the simulator's loader and the runtime inside each enclave. */
#ifndef CALLFOLD_SIM_BOUNDARY_H
#define CALLFOLD_SIM_BOUNDARY_H

#include <stddef.h>
#include <stdint.h>

#include "sgx_error.h"

#define SIM_IMAGE_SYMBOL "callfold_sim_image"
enum { SIM_VERSION = 1, SIM_NO_OCALL = -1 };

/* One ECall in progress. */
struct sim_entry {
    int index;
    void *ms;
    int inside_ocall; /* the OCall that it is nested in */
    uintptr_t thread; /* names the TCS */
    char *host_stack; /* where the ECall left the untrusted stack */
    size_t borrowed;  /* bytes below that, handed out by sgx_ocalloc() */
    sgx_status_t (*ocall)(struct sim_entry *entry, unsigned index, void *ms);
};

struct sim_config {
    size_t threads, heap_bytes, stack_bytes;
};

struct sim_image {
    int version;
    const struct sim_config *config;
    /* `memory` holds the heap, then the stacks. */
    void (*load)(char *memory, size_t size);
    sgx_status_t (*enter)(struct sim_entry *entry);
};

#endif
