/* Runs a validated graph. Its values are the host's: they reach memory only as an index, which is
 * checked against its list, or as an ECall's argument. */
#include "elements.h"
#include "trusted.h"

/* How a body ended: with a status, or with one of these. */
enum { BROKE = -1, CONTINUED = -2 };

static int execute(struct run *run, const struct hotcall_node *node,
                   const struct hotcall_node *end);

INLINE bool holds(const uint64_t *values, const struct hotcall_node *node)
{
    uint64_t a = values[node->in[0]], b = values[node->in[1]];
    bool negated = node->mode & 1;
    if (node->mode < HOTCALL_LT) {
        return (a == b) != negated;
    }
    return (node->mode < HOTCALL_BELOW ? (int64_t)a < (int64_t)b : a < b) != negated;
}

INLINE uint64_t compute(const uint64_t *values, const struct hotcall_node *node)
{
    uint64_t a = values[node->in[0]], b = values[node->in[1]];
    switch (node->op) {
    case HOTCALL_OP_ADD:
        return a + b;
    case HOTCALL_OP_SUBTRACT:
        return a - b;
    case HOTCALL_OP_MULTIPLY:
        return a * b;
    case HOTCALL_OP_AND:
        return a & b;
    case HOTCALL_OP_OR:
        return a | b;
    default:
        return a ^ b;
    }
}

INLINE int call(struct run *run, const struct hotcall_node *node)
{
    uint64_t *values = run->values;
    sgx_status_t status =
        thunk_of(node->function)(values, node->in, &values[node->target], run->scratch);
    run->calls += status == SGX_SUCCESS;
    if (node->mode) {
        values[node->target] = status == SGX_SUCCESS ? values[node->target] : 0;
        values[node->list] = status;
        return SGX_SUCCESS;
    }
    return (int)status;
}

INLINE int access_list(struct run *run, const struct hotcall_node *node, enum hotcall_op op)
{
    const struct hotcall_array *list = &run->lists[clamp(node->list, run->n_lists)];
    uint64_t *values = run->values, index = values[node->in[0]];
    if (index >= list->count) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    uint64_t address = list->address + clamp(index, list->count) * list->width;
    if (node->mode) {
        values[node->in[0]] = index + node->mode;
    }
    if (op == HOTCALL_OP_PUT) {
        write_element(address, node->function, values[node->in[1]]);
    } else {
        values[node->target] =
            op == HOTCALL_OP_AT ? address : read_element(address, node->function);
    }
    return SGX_SUCCESS;
}

/* A counted loop that could outrun the graph's budget is refused before its first round. */
static int loop(struct run *run, const struct hotcall_node *node)
{
    bool counted = node->op == HOTCALL_OP_FOR_EACH;
    uint64_t count = counted ? run->values[node->in[0]] : UINT64_MAX;
    if (counted && (node->function & HOTCALL_SIGNED) && (int64_t)count < 0) {
        return SGX_SUCCESS;
    }
    if (counted && count > run->rounds_left) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    for (uint64_t round = 0; round < count; round++) {
        int ending = SGX_ERROR_INVALID_PARAMETER;
        if (run->rounds_left) {
            run->rounds_left--;
            if (counted) {
                run->values[node->target] = round;
            }
            ending = execute(run, node + 1, node + 1 + node->length);
        }
        if (ending == BROKE) {
            break;
        }
        if (ending > 0) {
            run->round = run->round == UINT64_MAX ? round : run->round;
            return ending;
        }
    }
    return SGX_SUCCESS;
}

static int execute(struct run *run, const struct hotcall_node *node, const struct hotcall_node *end)
{
    for (bool taken = false; node < end; node += 1 + node->length) {
        int ending = SGX_SUCCESS;
        switch (node->op) {
        case HOTCALL_OP_CALL:
            ending = call(run, node);
            break;
        case HOTCALL_OP_GET:
            ending = access_list(run, node, HOTCALL_OP_GET);
            break;
        case HOTCALL_OP_PUT:
            ending = access_list(run, node, HOTCALL_OP_PUT);
            break;
        case HOTCALL_OP_AT:
            ending = access_list(run, node, HOTCALL_OP_AT);
            break;
        case HOTCALL_OP_FOR_EACH:
        case HOTCALL_OP_LOOP:
            ending = loop(run, node);
            break;
        case HOTCALL_OP_IF:
        case HOTCALL_OP_ELSE:
            taken = node->op == HOTCALL_OP_IF ? holds(run->values, node) : !taken;
            ending = taken ? execute(run, node + 1, node + 1 + node->length) : SGX_SUCCESS;
            break;
        case HOTCALL_OP_TEST:
            run->values[node->target] = holds(run->values, node);
            break;
        case HOTCALL_OP_BREAK:
            return BROKE;
        case HOTCALL_OP_CONTINUE:
            return CONTINUED;
        default:
            run->values[node->target] = narrow(compute(run->values, node), node->function);
        }
        if (ending != SGX_SUCCESS) {
            run->failed = run->failed || ending < 0 ? run->failed : node;
            return ending;
        }
    }
    return SGX_SUCCESS;
}

sgx_status_t hotcall_run_program(const struct hotcall_program *program,
                                 struct hotcall_outcome *outcome, uint64_t *scratch)
{
    struct run run;
    run.rounds_left = HOTCALL_MAX_ROUNDS;
    run.calls = 0;
    run.round = UINT64_MAX;
    run.scratch = scratch;
    sgx_status_t status = hotcall_load(&run, program);
    if (status == SGX_SUCCESS) {
        sgx_lfence(); /* nothing runs on the guess that the graph is valid */
        run.failed = NULL;
        status = (sgx_status_t)execute(&run, run.nodes, run.nodes + run.n_nodes);
    }
    outcome->node = run.failed ? (uint64_t)(run.failed - run.nodes) : 0;
    outcome->calls = run.calls;
    outcome->round = run.round == UINT64_MAX ? 0 : run.round;
    return status;
}
