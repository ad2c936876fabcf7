/* Copies a graph into the enclave, reading it only once, and validates the copy. No node runs
 * unless the whole graph is valid. */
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

/* Copies from the host in aligned words. Only an unaligned source goes to the SDK's memcpy, which
 * is safe at any alignment but takes ten times as long as the loop. */
static void copy_words(void *inside, const void *outside, size_t bytes)
{
    if ((uintptr_t)outside % 8) {
        memcpy(inside, outside, bytes);
        /* The barrier makes later checks read the copy, and never the host's original. */
        __asm__ volatile("" ::: "memory");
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
    /* Another core has just written the graph, so its cache lines are fetched in parallel. */
    __builtin_prefetch(program->values);
    for (size_t offset = 0; offset < program->n_nodes * sizeof *run->nodes; offset += 64) {
        __builtin_prefetch((const char *)program->nodes + offset + 63);
    }
    run->n_nodes = program->n_nodes;
    run->n_values = program->n_values;
    run->n_lists = program->n_lists;
    /* clamp() turns a bad index into 0, so element 0 must be harmless even if the array is
     * empty. */
    run->lists[0] = (struct hotcall_array){0};
    run->nodes[0] = (struct hotcall_node){.op = HOTCALL_OP_ELSE};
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

/* Returns whether the node's type has 1 to 8 bytes, and no more than `whole`. It also replaces the
 * type code 0 with the size `whole` that it stands for. */
static bool type_fits(struct hotcall_node *node, uint64_t whole)
{
    uint64_t size = node->function ? node->function & ~HOTCALL_SIGNED : whole;
    node->function |= (uint16_t)size;
    return size && size <= 8 && size <= whole;
}

static bool operation_is_valid(const struct run *run, struct hotcall_node *node,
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
        return node->list < run->n_lists && type_fits(node, list_of(run, node)->width);
    case HOTCALL_OP_AT:
        return node->list < run->n_lists;
    case HOTCALL_OP_APPEND:
    case HOTCALL_OP_TRIM:
        return node->list < run->n_lists && node->mode <= HOTCALL_MAX_ARGUMENTS &&
               list_of(run, node)->width == 8 && list_of(run, node)->address % 8 == 0;
    default:
        return node->op <= HOTCALL_OP_XOR && type_fits(node, 8);
    }
}

/* Returns whether every value that the node names is one that the host supplied. Any other would
 * expose whatever lay in the enclave's memory. Even unused operands are checked, since a
 * mispredicted branch may use them. */
INLINE bool values_exist(size_t n_values, const struct hotcall_node *node)
{
    typedef uint8_t bytes __attribute__((vector_size(HOTCALL_MAX_ARGUMENTS)));
    typedef uint64_t words __attribute__((vector_size(HOTCALL_MAX_ARGUMENTS)));
    bytes in;
    __builtin_memcpy(&in, node->in, sizeof in);
    words beyond = (words)(in > (uint8_t)(n_values - 1));
    return !(beyond[0] | beyond[1]) && node->target < n_values;
}

static sgx_status_t validate(struct run *run, struct hotcall_node *node,
                             const struct hotcall_node *end, size_t depth, bool in_loop);

static sgx_status_t validate_non_call(struct run *run, struct hotcall_node *node,
                                      struct hotcall_node *previous, const struct hotcall_node *end,
                                      size_t depth, bool in_loop)
{
    bool loops = node->op == HOTCALL_OP_FOR_EACH || node->op == HOTCALL_OP_LOOP;
    bool has_body = loops || node->op == HOTCALL_OP_IF || node->op == HOTCALL_OP_ELSE;
    /* A body must end within the enclosing one, and counts as one more level of nesting. */
    if (!operation_is_valid(run, node, previous, in_loop) ||
        node->length >= (has_body ? end - node : 1) || depth + has_body > HOTCALL_MAX_DEPTH) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    if (previous && node->op == HOTCALL_OP_ELSE) {
        /* The IF's body is lengthened to include this ELSE node. A false IF then jumps straight
         * into the ELSE's body, while a true IF runs into the ELSE node, which skips that body. */
        previous->length++;
    }
    return has_body ? validate(run, node + 1, node + 1 + node->length, depth + 1, in_loop || loops)
                    : SGX_SUCCESS;
}

/* Validates the nodes from `node` up to `end`, which are one body or the whole graph. On a failure,
 * `run->failed` is the innermost invalid node. */
static sgx_status_t validate(struct run *run, struct hotcall_node *node,
                             const struct hotcall_node *end, size_t depth, bool in_loop)
{
    const size_t n_values = run->n_values;
    for (struct hotcall_node *previous = NULL, *next; node < end; previous = node, node = next) {
        sgx_status_t status = SGX_ERROR_INVALID_PARAMETER;
        next = node + 1;
        if (!values_exist(n_values, node)) {
            /* The status stays SGX_ERROR_INVALID_PARAMETER. */
        } else if (node->op != HOTCALL_OP_CALL) {
            status = validate_non_call(run, node, previous, end, depth, in_loop);
            next += status == SGX_SUCCESS ? node->length : 0;
        } else if (!node->length && (!node->mode || node->list < n_values)) {
            status = check_function(node->function);
        }
        if (status != SGX_SUCCESS) {
            run->failed = run->failed ? run->failed : node;
            return status;
        }
    }
    return SGX_SUCCESS;
}

sgx_status_t hotcall_load(struct run *run, const struct hotcall_program *program)
{
    if (!copy_in(run, program)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    return validate(run, run->nodes, run->nodes + run->n_nodes, 0, false);
}
