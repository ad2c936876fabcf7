/* The contract between the simulator's loader and the runtime inside each enclave. */
#ifndef CALLFOLD_SIM_BOUNDARY_H
#define CALLFOLD_SIM_BOUNDARY_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "sgx_error.h"

#define SIM_IMAGE_SYMBOL "callfold_sim_image"
enum { SIM_VERSION = 1, SIM_NO_OCALL = -1 };
enum { SIM_GUARD_BYTES = 64 * 1024 }; /* the inaccessible gap below each stack */
enum { SIM_RUN_DESTRUCTORS = -5 };    /* a special ECall index, the same as the SDK's */

/* One ECall in progress. */
struct sim_entry {
    int index;
    void *ms;
    int inside_ocall;     /* the id of the OCall that this ECall is nested in, or SIM_NO_OCALL */
    uintptr_t thread;     /* identifies the TCS, for sgx_thread_self() */
    char *host_stack;     /* the host's stack pointer when the ECall entered */
    size_t ocalloc_bytes; /* how much sgx_ocalloc() has handed out below `host_stack` */
    sgx_status_t (*ocall)(struct sim_entry *entry, unsigned index, void *ms);
    atomic_bool *crashed; /* once it is set, no process enters the enclave again */
};

struct sim_config {
    size_t threads, heap_bytes, stack_bytes;
};

/* What an enclave's shared library exports to the loader, under the name SIM_IMAGE_SYMBOL. */
struct sim_image {
    int version;
    const struct sim_config *config;
    /* Gives the enclave its `memory`, which holds the heap and then the stacks. */
    void (*load)(char *memory, size_t size);
    sgx_status_t (*enter)(struct sim_entry *entry);
};

#endif
