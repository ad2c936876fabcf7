/* Deep copy: the buffers that the members of a copied struct point to. */
#ifndef CALLFOLD_SIM_DEEP_H
#define CALLFOLD_SIM_DEEP_H

#include "sim_marshal.h"

/* Once `buffer` is copied: copies its members' targets with `begin`, and points it at those. */
sgx_status_t deep_begin(struct sim_buffer *buffer,
                        sgx_status_t (*begin)(struct sim_buffer *, size_t));
/* Before `buffer` is copied back: copies the targets back, and restores the caller's pointers. */
sgx_status_t deep_end(struct sim_buffer *buffer, bool is_ecall);
void deep_free(struct sim_buffer *buffer, bool is_ecall);

#endif
