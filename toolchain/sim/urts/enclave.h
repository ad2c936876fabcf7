/* A simulated enclave, as its loader sees it. */
#ifndef CALLFOLD_SIM_ENCLAVE_H
#define CALLFOLD_SIM_ENCLAVE_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "sim_boundary.h"
#include "urts.h"

#define EXPORT __attribute__((visibility("default")))

struct tcs {
    _Alignas(64) atomic_bool busy;
    char *stack_top;
    sem_t event;
    int enclave_errno;        /* the enclave's errno, saved while the host runs */
    uint64_t n_ocalls;        /* numbers the OCalls, from 1 */
    _Atomic uint64_t awaited; /* the number of the OCall that has yet to return, or 0 */
};

/* The state that all the processes with this enclave share, apart from the enclave's own memory. */
struct shared_state {
    atomic_bool entered, crashed, destructed;
    struct tcs threads[];
};

/* A visit is one thread's use of a TCS, from the start of its outermost ECall to the return. */
struct visit {
    struct enclave *enclave;
    struct tcs *tcs;
    struct visit *outer; /* the same thread's enclosing visit, to another enclave */
    int ocall;           /* the id of the OCall in progress, or SIM_NO_OCALL */
    uint64_t ocall_number;
    /* Where the next ECall's stack begins, which is below the OCall in progress if there is one. */
    char *enclave_stack;
};

/* One process's view of an enclave. A forked child has a copy. The recorder reads the first six
 * members from outside the process, so their layout must match
 * tracer/working_set/enclave_ranges.py. */
struct enclave {
    sgx_enclave_id_t id;
    struct enclave *next;
    char *memory; /* the heap, then the stacks */
    size_t memory_size;
    const char *segments; /* the code and the globals */
    size_t segments_size;
    atomic_size_t references;
    atomic_bool lost; /* this process has destroyed it */
    void *library;
    const struct sim_image *image;
    struct shared_state *shared;
    size_t shared_size;
    struct visit *visits; /* one for each TCS */
    int holders_id;       /* see count_holders() in memory.c */
    void *holders;
    /* The first OCall table that an ECall passed. The SDK's uRTS too ignores any later table. */
    const struct urts_ocall_table *_Atomic ocalls;
    /* Only a debug enclave has these, and shows a tracer where its OCalls are made. */
    char *debug_file;
    const void *debug_image;
};

/* memory.c: Maps the enclave's heap, stacks and shared state, and makes its globals shared. The
 * caller must call memory_unmap() in the end, even if this fails. */
bool memory_map(struct enclave *enclave);
void memory_unmap(struct enclave *enclave);
void memory_after_fork(const struct enclave *enclave);
/* Stops counting this process as one that has the enclave. Returns whether it was the last. */
bool memory_detach(struct enclave *enclave);

/* loader.c: Returns the enclave with this id, or NULL. The caller gets a reference, which it must
 * give to enclave_release(). */
struct enclave *enclave_find(sgx_enclave_id_t id);
void enclave_release(struct enclave *enclave);

#endif
