/* The copying and checking that the simulator's generated bridges share. */
#ifndef CALLFOLD_SIM_MARSHAL_H
#define CALLFOLD_SIM_MARSHAL_H

#include <stdbool.h>
#include <stddef.h>

#include "sgx_error.h"

enum { SIM_IN = 1, SIM_OUT = 2, SIM_STRING = 4 };

/* One buffer that a call passes. `original` is the caller's memory. */
struct sim_buffer {
    void *original;
    size_t size, count; /* the length in bytes is their product */
    size_t element;     /* the size of one element; the length must be a multiple of it */
    unsigned flags;
    void *copy; /* the callee's copy; NULL for a NULL buffer, or an ECall's empty one */

    /* These are set for a buffer of structs that are copied deeply. `describe` fills in the
     * `n_members` buffers that one such struct points to. */
    void (*describe)(void *item, struct sim_buffer *members);
    size_t n_members;
    struct sim_buffer *members;
    void **slot; /* for a member's buffer, the address of its pointer in the callee's struct */
};

/* Checks an ECall's buffers and copies them into the enclave. */
sgx_status_t sim_ecall_begin(struct sim_buffer *buffers, size_t n);
/* Copies the output buffers back and frees the copies. Call it only if sim_ecall_begin()
 * succeeded. */
sgx_status_t sim_ecall_end(struct sim_buffer *buffers, size_t n);

/* Checks an OCall's buffers and copies them onto the host's stack. Even if this fails, the caller
 * must go on to call sim_ocall_end(), and then sgx_ocfree(). */
sgx_status_t sim_ocall_begin(struct sim_buffer *buffers, size_t n);
/* Copies the output buffers back if `status` is SGX_SUCCESS, and returns the OCall's final
 * status. */
sgx_status_t sim_ocall_end(struct sim_buffer *buffers, size_t n, sgx_status_t status);

#endif
