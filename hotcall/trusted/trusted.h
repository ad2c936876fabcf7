#ifndef HOTCALL_TRUSTED_H
#define HOTCALL_TRUSTED_H

#include "hotcall_thunk.h"

/* Whether the runtime may make this call, and if not, the status that the host gets. */
static inline sgx_status_t hotcall_check_function(size_t id)
{
    if (id >= hotcall_n_functions) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    return hotcall_functions[id].thunk ? SGX_SUCCESS : hotcall_functions[id].refusal;
}

/* `index` if it is below `count`, or else 0, without a branch that could be mispredicted. */
static inline uint64_t hotcall_clamp(uint64_t index, uint64_t count)
{
    uint64_t mask;
    __asm__("cmp %2, %1; sbb %0, %0" : "=r"(mask) : "r"(index), "r"(count) : "cc");
    return index & mask;
}

/* `program` is a copy inside the enclave; what it points to is still the host's. */
sgx_status_t hotcall_run_program(const struct hotcall_program *program, uint64_t *failed_node,
                                 uint64_t *scratch);

#endif
