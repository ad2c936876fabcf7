/* Runs an execution graph. It is copied in once and validated, so that it can do only what the
 * host could do with the same ECalls, one by one. Its values are the host's, and not trusted. */
#include "sgx_lfence.h"
#include "sgx_trts.h"
#include "trusted.h"

struct run {
    size_t n_values, n_lists;
    uint64_t rounds_left;
    uint64_t *scratch;
    const struct hotcall_node *failed;
    struct hotcall_node nodes[HOTCALL_MAX_NODES];
    uint64_t values[HOTCALL_MAX_VALUES];
    struct hotcall_array lists[HOTCALL_MAX_LISTS];
};

static int is_outside(uint64_t address, uint64_t count, uint64_t width)
{
    uint64_t bytes;
    if (!width || __builtin_mul_overflow(count, width, &bytes)) {
        return 0;
    }
    /* Even an empty list must point outside: a mispredicted access reads its first element. */
    return (address || !count) &&
           sgx_is_outside_enclave((const void *)address, bytes ? bytes : width);
}

static int copy_in(struct run *run, const struct hotcall_program *program)
{
    if (program->n_nodes > HOTCALL_MAX_NODES || program->n_values > HOTCALL_MAX_VALUES ||
        program->n_lists > HOTCALL_MAX_LISTS ||
        !is_outside((uintptr_t)program->nodes, program->n_nodes, sizeof *run->nodes) ||
        !is_outside((uintptr_t)program->values, program->n_values, sizeof *run->values) ||
        !is_outside((uintptr_t)program->lists, program->n_lists, sizeof *run->lists)) {
        return 0;
    }
    sgx_lfence();
    run->n_values = program->n_values;
    run->n_lists = program->n_lists;
    if (program->n_nodes) {
        memcpy(run->nodes, program->nodes, program->n_nodes * sizeof *run->nodes);
    }
    if (program->n_values) {
        memcpy(run->values, program->values, program->n_values * sizeof *run->values);
    }
    for (size_t i = 0; i < run->n_lists; i++) {
        memcpy(&run->lists[i], &program->lists[i], sizeof *run->lists);
        __asm__ volatile("" ::: "memory"); /* check the copy, never the host's original */
        if (!is_outside(run->lists[i].address, run->lists[i].count, run->lists[i].width)) {
            return 0;
        }
    }
    return 1;
}

static int list_suits(const struct run *run, const struct hotcall_node *node)
{
    if (node->list >= run->n_lists) {
        return 0;
    }
    const struct hotcall_array *list = &run->lists[node->list];
    switch (node->op) {
    case HOTCALL_OP_GET:
        return list->width <= 8 && !(list->width & (list->width - 1));
    case HOTCALL_OP_PUT:
        return list->width == 8 && list->address % 8 == 0;
    default:
        return 1;
    }
}

static sgx_status_t validate(struct run *run, const struct hotcall_node *node,
                             const struct hotcall_node *end, size_t depth)
{
    for (; node < end; node += 1 + node->length) {
        size_t n_inputs = 2;
        int has_body = 0, valid = 1;
        sgx_status_t status;
        run->failed = node;
        switch (node->op) {
        case HOTCALL_OP_CALL:
            status = hotcall_check_function(node->function);
            if (status != SGX_SUCCESS) {
                return status;
            }
            n_inputs = hotcall_functions[node->function].n_arguments;
            break;
        case HOTCALL_OP_FOR_EACH:
        case HOTCALL_OP_IF:
            has_body = 1;
            valid = depth < HOTCALL_MAX_DEPTH && node->mode <= HOTCALL_GE;
            break;
        case HOTCALL_OP_GET:
        case HOTCALL_OP_PUT:
        case HOTCALL_OP_AT:
            valid = list_suits(run, node);
            break;
        default:
            valid = node->op == HOTCALL_OP_ADD;
        }
        /* A value that the host did not supply would be whatever lay on the enclave's stack. */
        for (size_t i = 0; i < n_inputs; i++) {
            valid &= node->in[i] < run->n_values;
        }
        if (!valid || node->target >= run->n_values ||
            node->length >= (has_body ? end - node : 1)) {
            return SGX_ERROR_INVALID_PARAMETER;
        }
        status =
            has_body ? validate(run, node + 1, node + 1 + node->length, depth + 1) : SGX_SUCCESS;
        if (status != SGX_SUCCESS) {
            return status;
        }
    }
    return SGX_SUCCESS;
}

static int holds(uint8_t test, uint64_t a, uint64_t b)
{
    int equal = a == b, less = (int64_t)a < (int64_t)b;
    return test == HOTCALL_EQ   ? equal
           : test == HOTCALL_NE ? !equal
           : test == HOTCALL_LT ? less
                                : !less;
}

static sgx_status_t call(struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_function *function = &hotcall_functions[node->function];
    uint64_t arguments[HOTCALL_MAX_ARGUMENTS];
    for (size_t i = 0; i < function->n_arguments; i++) {
        arguments[i] = run->values[node->in[i]];
    }
    return function->thunk(arguments, &run->values[node->target], run->scratch);
}

static sgx_status_t access_list(struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_array *list = &run->lists[hotcall_clamp(node->list, run->n_lists)];
    uint64_t index = run->values[node->in[0]];
    if (index >= list->count) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    uint64_t address = list->address + hotcall_clamp(index, list->count) * list->width;
    uint64_t *target = &run->values[node->target];
    run->values[node->in[0]] += node->mode;
    if (node->op == HOTCALL_OP_PUT) {
        __atomic_store_n((uint64_t *)address, run->values[node->in[1]], __ATOMIC_RELAXED);
    } else if (node->op == HOTCALL_OP_AT) {
        *target = address;
    } else if (list->width == 8) {
        memcpy(target, (const void *)address, 8);
    } else {
        *target = 0;
        for (size_t i = 0; i < list->width; i++) {
            *target |= (uint64_t)((const uint8_t *)address)[i] << 8 * i;
        }
    }
    return SGX_SUCCESS;
}

static sgx_status_t execute(struct run *run, const struct hotcall_node *node,
                            const struct hotcall_node *end)
{
    uint64_t *values = run->values;
    for (; node < end; node += 1 + node->length) {
        sgx_status_t status = SGX_SUCCESS;
        uint64_t count;
        switch (node->op) {
        case HOTCALL_OP_CALL:
            status = call(run, node);
            break;
        case HOTCALL_OP_FOR_EACH:
            count = values[node->in[0]];
            if (count > run->rounds_left) {
                status = SGX_ERROR_INVALID_PARAMETER;
                break;
            }
            run->rounds_left -= count;
            for (uint64_t i = 0; i < count && status == SGX_SUCCESS; i++) {
                values[node->target] = i;
                status = execute(run, node + 1, node + 1 + node->length);
            }
            break;
        case HOTCALL_OP_IF:
            if (holds(node->mode, values[node->in[0]], values[node->in[1]])) {
                status = execute(run, node + 1, node + 1 + node->length);
            }
            break;
        case HOTCALL_OP_ADD:
            values[node->target] = values[node->in[0]] + values[node->in[1]];
            break;
        default:
            status = access_list(run, node);
        }
        if (status != SGX_SUCCESS) {
            run->failed = run->failed ? run->failed : node;
            return status;
        }
    }
    return SGX_SUCCESS;
}

sgx_status_t hotcall_run_program(const struct hotcall_program *program, uint64_t *failed_node,
                                 uint64_t *scratch)
{
    struct run run;
    if (!copy_in(&run, program)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    run.rounds_left = HOTCALL_MAX_ROUNDS;
    run.scratch = scratch;
    run.failed = NULL;
    sgx_status_t status = validate(&run, run.nodes, run.nodes + program->n_nodes, 0);
    if (status == SGX_SUCCESS) {
        sgx_lfence(); /* nothing runs on the guess that the graph is valid */
        run.failed = NULL;
        status = execute(&run, run.nodes, run.nodes + program->n_nodes);
    }
    *failed_node = run.failed ? (uint64_t)(run.failed - run.nodes) : 0;
    return status;
}
