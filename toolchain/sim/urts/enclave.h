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
};

struct enclave {
    sgx_enclave_id_t id;
    struct enclave *next;
    atomic_size_t references;
    atomic_bool lost; /* destroyed, or left behind by fork() */
    void *library;
    const struct sim_image *image;
    char *memory;
    size_t memory_size;
    struct tcs *threads;
    /* Like the SDK's uRTS, this keeps the first table that it is given. */
    const struct urts_ocall_table *_Atomic ocalls;
};

/* Takes a reference. NULL if there is no such enclave. */
struct enclave *enclave_find(sgx_enclave_id_t id);
void enclave_release(struct enclave *enclave);

#endif
