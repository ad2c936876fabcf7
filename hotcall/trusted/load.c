/* Copies a graph in, once, and validates the copy. Nothing runs unless all of it is sound. */
#include <string.h>

#include "trusted.h"

static bool is_outside(uint64_t address, uint64_t count, uint64_t width)
{
    uint64_t bytes;
    if (!width || __builtin_mul_overflow(count, width, &bytes)) {
        return false;
    }
    /* Even an empty list must point outside: a mispredicted access reads its first element. */
    return (address || !count) &&
           sgx_is_outside_enclave((const void *)address, bytes ? bytes : width);
}

/* The SDK's memcpy is safe at any alignment, but takes ten times as long as this loop. */
static void copy_words(void *inside, const void *outside, size_t bytes)
{
    if ((uintptr_t)outside % 8) {
        memcpy(inside, outside, bytes);
        __asm__ volatile("" ::: "memory"); /* check the copy, never the host's original */
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < bytes / 8; i++) {
        uint64_t word = load((const uint64_t *)outside + i);
        __builtin_memcpy((char *)inside + 8 * i, &word, 8);
    }
}

static bool copy_in(struct run *run, const struct hotcall_program *program)
{
    if (program->n_nodes > HOTCALL_MAX_NODES || program->n_values > HOTCALL_MAX_VALUES ||
        program->n_lists > HOTCALL_MAX_LISTS ||
        !is_outside((uintptr_t)program->nodes, program->n_nodes, sizeof *run->nodes) ||
        !is_outside((uintptr_t)program->values, program->n_values, sizeof *run->values) ||
        !is_outside((uintptr_t)program->lists, program->n_lists, sizeof *run->lists)) {
        return false;
    }
    sgx_lfence();
    run->n_nodes = program->n_nodes;
    run->n_values = program->n_values;
    run->n_lists = program->n_lists;
    run->lists[0] = (struct hotcall_array){0, 0, 0}; /* where a clamped index ends up */
    copy_words(run->nodes, program->nodes, run->n_nodes * sizeof *run->nodes);
    copy_words(run->values, program->values, run->n_values * sizeof *run->values);
    copy_words(run->lists, program->lists, run->n_lists * sizeof *run->lists);
    for (size_t i = 0; i < run->n_lists; i++) {
        if (!is_outside(run->lists[i].address, run->lists[i].count, run->lists[i].width)) {
            return false;
        }
    }
    return true;
}

/* Also spells out a type of 0, which is `whole` bytes. */
static bool type_fits(struct hotcall_node *node, uint64_t whole)
{
    uint64_t size = node->function ? node->function & ~HOTCALL_SIGNED : whole;
    node->function |= (uint16_t)size;
    return size && size <= 8 && size <= whole;
}

static bool is_sound(const struct run *run, struct hotcall_node *node,
                     const struct hotcall_node *previous, bool in_loop)
{
    switch (node->op) {
    case HOTCALL_OP_IF:
    case HOTCALL_OP_TEST:
        return node->mode <= HOTCALL_NOT_BELOW;
    case HOTCALL_OP_ELSE:
        return previous && previous->op == HOTCALL_OP_IF;
    case HOTCALL_OP_LOOP:
        return true;
    case HOTCALL_OP_BREAK:
    case HOTCALL_OP_CONTINUE:
        return in_loop;
    case HOTCALL_OP_GET:
    case HOTCALL_OP_PUT:
        return node->list < run->n_lists &&
               type_fits(node, run->lists[clamp(node->list, run->n_lists)].width);
    case HOTCALL_OP_AT:
        return node->list < run->n_lists;
    default:
        return node->op <= HOTCALL_OP_XOR && type_fits(node, 8);
    }
}

/* A value that the host did not supply would be whatever lay on the enclave's stack. */
INLINE bool values_exist(const struct run *run, const struct hotcall_node *node, size_t n_inputs)
{
    bool exist = node->target < run->n_values;
    for (size_t i = 0; i < n_inputs; i++) {
        exist &= node->in[i] < run->n_values;
    }
    return exist;
}

INLINE sgx_status_t validate_call(const struct run *run, const struct hotcall_node *node)
{
    sgx_status_t status = check_function(node->function);
    if (status != SGX_SUCCESS) {
        return status;
    }
    size_t n_inputs = hotcall_functions[clamp(node->function, hotcall_n_functions)].n_arguments;
    return values_exist(run, node, n_inputs) && !node->length &&
                   (!node->mode || node->list < run->n_values)
               ? SGX_SUCCESS
               : SGX_ERROR_INVALID_PARAMETER;
}

static sgx_status_t validate(struct run *run, struct hotcall_node *node,
                             const struct hotcall_node *end, size_t depth, bool in_loop)
{
    for (const struct hotcall_node *previous = NULL; node < end;) {
        sgx_status_t status = SGX_ERROR_INVALID_PARAMETER;
        struct hotcall_node *next = node + 1;
        run->failed = node;
        if (node->op == HOTCALL_OP_CALL) {
            status = validate_call(run, node);
        } else if (is_sound(run, node, previous, in_loop) && values_exist(run, node, 2)) {
            bool loops = node->op == HOTCALL_OP_FOR_EACH || node->op == HOTCALL_OP_LOOP;
            if (!loops && node->op != HOTCALL_OP_IF && node->op != HOTCALL_OP_ELSE) {
                status = node->length ? status : SGX_SUCCESS;
            } else if (depth < HOTCALL_MAX_DEPTH && node->length < end - node) {
                next += node->length;
                status = validate(run, node + 1, next, depth + 1, in_loop || loops);
            }
        }
        if (status != SGX_SUCCESS) {
            return status;
        }
        previous = node;
        node = next;
    }
    return SGX_SUCCESS;
}

sgx_status_t hotcall_load(struct run *run, const struct hotcall_program *program)
{
    run->failed = run->nodes;
    if (!copy_in(run, program)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    return validate(run, run->nodes, run->nodes + run->n_nodes, 0, false);
}
