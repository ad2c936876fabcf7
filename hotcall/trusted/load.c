/* Copies a graph into the enclave, reading it only once, and validates the copy. No node runs
 * unless the whole graph is valid. A graph that comes again is only compared with that copy, and
 * gets new values and lists. */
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

INLINE void prefetch(const void *bytes, size_t size)
{
    for (size_t offset = 0; offset < size; offset += 64) {
        __builtin_prefetch((const char *)bytes + offset);
    }
}

static bool fits(const struct hotcall_program *program)
{
    return program->n_nodes <= HOTCALL_MAX_NODES && program->n_values <= HOTCALL_MAX_VALUES &&
           program->n_lists <= HOTCALL_MAX_LISTS &&
           is_outside((uintptr_t)program->nodes, program->n_nodes, sizeof *program->nodes) &&
           is_outside((uintptr_t)program->values, program->n_values, sizeof *program->values) &&
           is_outside((uintptr_t)program->lists, program->n_lists, sizeof *program->lists);
}

/* Copies and checks the lists. Validation looks at a list's width and alignment, so a change of
 * either clears `is_valid`. */
static bool copy_lists(struct run *run, const struct hotcall_program *program)
{
    if (!run->n_lists) {
        /* clamp() turns a bad index into 0, so element 0 must be harmless even if there is none. */
        run->lists[0] = (struct hotcall_array){0};
    }
    for (size_t i = 0; i < run->n_lists; i++) {
        struct hotcall_array list, *kept = &run->lists[i];
        copy_words(&list, &program->lists[i], sizeof list);
        if (run->is_valid && (list.width != kept->width || (list.address ^ kept->address) % 8)) {
            run->is_valid = false;
        }
        *kept = list;
        if (!is_outside(list.address, list.count, list.width)) {
            return false;
        }
    }
    return true;
}

/* Returns whether the host's nodes are those that `run` was loaded from. The host gains nothing by
 * changing them meanwhile, because it is the validated copy that runs. */
static bool has_same_nodes(const struct run *run, const struct hotcall_program *program)
{
    _Static_assert(sizeof *run->nodes == 3 * sizeof(uint64_t), "a node is a head and two words");
    if ((uintptr_t)program->nodes % 8) {
        return false;
    }
    const uint64_t *given = (const uint64_t *)program->nodes;
    uint64_t difference = 0, in[2];
    for (size_t i = 0; i < run->n_nodes; i++, given += 3) {
        __builtin_memcpy(in, run->nodes[i].in, sizeof in);
        difference |= load(&given[0]) ^ run->heads[i];
        difference |= (load(&given[1]) ^ in[0]) | (load(&given[2]) ^ in[1]);
    }
    return !difference;
}

static void copy_nodes(struct run *run, const struct hotcall_program *program)
{
    run->nodes[0] = (struct hotcall_node){.op = HOTCALL_OP_ELSE}; /* as for the lists */
    copy_words(run->nodes, program->nodes, run->n_nodes * sizeof *run->nodes);
    for (size_t i = 0; i < run->n_nodes; i++) {
        __builtin_memcpy(&run->heads[i], &run->nodes[i], sizeof *run->heads);
    }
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
    if (!fits(program)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    sgx_lfence();
    /* Another core may have just written the graph, so its cache lines are fetched in parallel. */
    prefetch(program->values, program->n_values * sizeof *program->values);
    prefetch(program->lists, program->n_lists * sizeof *program->lists);
    prefetch(program->nodes, program->n_nodes * sizeof *program->nodes);
    run->is_valid = run->is_valid && run->n_nodes == program->n_nodes &&
                    run->n_values == program->n_values && run->n_lists == program->n_lists;
    run->n_nodes = program->n_nodes;
    run->n_values = program->n_values;
    run->n_lists = program->n_lists;
    copy_words(run->values, program->values, run->n_values * sizeof *run->values);
    if (!copy_lists(run, program)) {
        run->is_valid = false;
        return SGX_ERROR_INVALID_PARAMETER;
    }
    if (run->is_valid && has_same_nodes(run, program)) {
        return SGX_SUCCESS;
    }
    copy_nodes(run, program);
    sgx_status_t status = validate(run, run->nodes, run->nodes + run->n_nodes, 0, false);
    run->is_valid = status == SGX_SUCCESS;
    return status;
}
