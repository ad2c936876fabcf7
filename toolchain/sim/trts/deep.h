/* Deep copy: when a bridge copies a struct, it also copies the buffers that its members point
 * to. */
#ifndef CALLFOLD_SIM_DEEP_H
#define CALLFOLD_SIM_DEEP_H

#include "sim_marshal.h"

/* Copies the members' buffers with `begin`, and points the copied structs at those copies. `buffer`
 * itself must have been copied already. */
sgx_status_t deep_begin(struct sim_buffer *buffer,
                        sgx_status_t (*begin)(struct sim_buffer *, size_t));
/* Copies the members' buffers back, and restores the caller's pointers in the copied structs. Call
 * it before `buffer` itself is copied back. */
sgx_status_t deep_end(struct sim_buffer *buffer, bool is_ecall);
void deep_free(struct sim_buffer *buffer, bool is_ecall);

#endif
