/* The copying and checking that the simulator's generated bridges share. */
#ifndef CALLFOLD_SIM_MARSHAL_H
#define CALLFOLD_SIM_MARSHAL_H

#include <stdbool.h>
#include <stddef.h>

#include "sgx_error.h"

enum { SIM_IN = 1, SIM_OUT = 2, SIM_STRING = 4 };

struct sim_buffer {
    void *original;
    size_t size, count; /* the length in bytes is their product */
    size_t element;     /* which must be a multiple of this */
    unsigned flags;
    void *copy; /* on the callee's side; NULL for a NULL or empty ECall buffer */

    /* For structs that are copied deeply: `describe` lists the `n_members` buffers of one. */
    void (*describe)(void *item, struct sim_buffer *members);
    size_t n_members;
    struct sim_buffer *members;
    void **slot; /* of a member: where its pointer lies in the callee's struct */
};

/* An ECall: copy into the enclave; after a successful begin, copy back and free. */
sgx_status_t sim_ecall_begin(struct sim_buffer *buffers, size_t n);
sgx_status_t sim_ecall_end(struct sim_buffer *buffers, size_t n);

/* An OCall: copy onto the untrusted stack, and back if `status` is success. Every begin needs
 * its end, and then sgx_ocfree(). */
sgx_status_t sim_ocall_begin(struct sim_buffer *buffers, size_t n);
sgx_status_t sim_ocall_end(struct sim_buffer *buffers, size_t n, sgx_status_t status);

#endif
