#ifndef HOTCALL_TRUSTED_H
#define HOTCALL_TRUSTED_H

#include "../common/words.h"
#include "hotcall_thunk.h"
#include "sgx_lfence.h"
#include "sgx_trts.h"

/* Whether the runtime may make this call, and if not, the status that the host gets. */
INLINE sgx_status_t check_function(size_t id)
{
    if (id >= hotcall_n_functions) {
        return SGX_ERROR_INVALID_FUNCTION;
    }
    const struct hotcall_function *function = &hotcall_functions[clamp(id, hotcall_n_functions)];
    return function->thunk ? SGX_SUCCESS : function->refusal;
}

/* Of an id that has been checked. */
INLINE hotcall_thunk *thunk_of(size_t id)
{
    return hotcall_functions[clamp(id, hotcall_n_functions)].thunk;
}

static inline bool is_shared(uint64_t address, size_t size)
{
    return address && address % 64 == 0 && sgx_is_outside_enclave((const void *)address, size);
}

/* A graph's copy inside the enclave, and the state of its run. */
struct run {
    size_t n_nodes, n_values, n_lists;
    uint64_t rounds_left, calls, round;
    struct hotcall_context context;
    const struct hotcall_node *failed;
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
};

INLINE const struct hotcall_array *list_of(const struct run *run, const struct hotcall_node *node)
{
    return &run->lists[clamp(node->list, run->n_lists)];
}

/* load.c: `program` is a copy inside the enclave; what it points to is still the host's. */
sgx_status_t hotcall_load(struct run *run, const struct hotcall_program *program);

/* graph.c */
sgx_status_t hotcall_run_program(const struct hotcall_program *program,
                                 struct hotcall_outcome *outcome, uint64_t *scratch);

/* iterator.c: gives the rounds that went well. */
bool hotcall_is_iterator(const struct run *run, const struct hotcall_node *loop, uint64_t count);
uint64_t hotcall_iterate(struct run *run, const struct hotcall_node *loop, uint64_t count);

/* ocalls.c */
sgx_status_t hotcall_choose_ocalls(uint64_t channel, uint64_t id, bool hot);

#endif
