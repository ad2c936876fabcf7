/* Runs a validated graph. Its values are the host's: they reach memory only as an index, which is
 * checked against its list, or as an ECall's argument. */
#include "elements.h"
#include "trusted.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define HOTCALL_MAX_ROUNDS 256
#endif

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

INLINE bool access_list(struct run *run, const struct hotcall_node *node, enum hotcall_op op)
{
    const struct hotcall_array *list = list_of(run, node);
    uint64_t *values = run->values, index = values[node->in[0]];
    if (index >= list->count) {
        return false;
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
    return true;
}

/* By the list's own width, so that even a mispredicted access stays in it. */
INLINE uint64_t word_at(const struct hotcall_array *list, uint64_t index)
{
    return (list->address + clamp(index, list->count) * list->width) & -8;
}

INLINE bool append(struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_array list = *list_of(run, node);
    uint64_t *values = run->values, first = values[node->target], n = node->mode;
    if (first > list.count || n > list.count - first) {
        return false;
    }
    for (uint64_t i = 0; i < n; i++) {
        store((uint64_t *)word_at(&list, first + i), values[node->in[i % HOTCALL_MAX_ARGUMENTS]]);
    }
    values[node->target] = first + n;
    return true;
}

/* Inlined, it would take registers from the loop of every graph. */
static __attribute__((noinline)) bool trim(struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_array list = *list_of(run, node);
    uint64_t end = run->values[node->target], most = run->values[node->in[0]];
    if (end > list.count || most > end) {
        return false;
    }
    for (; most >= 2 && !(read_word(word_at(&list, end - 1)) | read_word(word_at(&list, end - 2)));
         most -= 2) {
        end -= 2;
    }
    run->values[node->target] = end;
    return true;
}

/* Notes where the graph stopped, unless a body inside this node already has. */
static bool fail(struct run *run, const struct hotcall_node *node, uint64_t round)
{
    if (!run->failed) {
        run->failed = node;
        run->round = round;
    }
    if (run->context.status == SGX_SUCCESS) {
        run->context.status = SGX_ERROR_INVALID_PARAMETER;
    }
    return false;
}

static bool execute(struct run *run, const struct hotcall_node *loop, size_t first, size_t end,
                    uint64_t rounds);

/* A counted loop that could outrun the graph's budget is refused before its first round. */
static bool enter_loop(struct run *run, const struct hotcall_node *loop, size_t first)
{
    uint64_t count = UINT64_MAX;
    if (loop->op == HOTCALL_OP_FOR_EACH) {
        count = run->values[loop->in[0]];
        count = (loop->function & HOTCALL_SIGNED) && (int64_t)count < 0 ? 0 : count;
        if (count > run->rounds_left) {
            return false;
        }
        if (hotcall_is_iterator(run, loop, count)) {
            uint64_t rounds = hotcall_iterate(run, loop, count);
            run->calls += rounds;
            run->rounds_left -= rounds;
            return rounds == count || fail(run, loop + 2, rounds);
        }
    }
    return execute(run, loop, first, first + loop->length, count);
}

/* Runs the rounds of a loop's body, or with no loop the whole graph. Branches only skip ahead. */
static bool execute(struct run *run, const struct hotcall_node *loop, size_t first, size_t end,
                    uint64_t rounds)
{
    uint64_t *values = run->values;
    for (uint64_t round = 0; round < rounds; round++) {
        if (loop && !run->rounds_left--) {
            return fail(run, loop, round);
        }
        if (loop && loop->op == HOTCALL_OP_FOR_EACH) {
            values[loop->target] = round;
        }
        for (size_t next = first; next < end;) {
            const struct hotcall_node *node = &run->nodes[clamp(next++, run->n_nodes)];
            bool went_well = true;
            if (node->op == HOTCALL_OP_CALL) {
                values[node->target] = thunk_of(node->function)(values, node->in, &run->context);
                went_well = run->context.status == SGX_SUCCESS;
                run->calls += went_well;
                if (node->mode) {
                    values[node->list] = run->context.status;
                    run->context.status = SGX_SUCCESS;
                    continue;
                }
            } else if (node->op == HOTCALL_OP_GET) {
                went_well = access_list(run, node, HOTCALL_OP_GET);
            } else if (node->op == HOTCALL_OP_IF) {
                if (!holds(values, node)) {
                    next += node->length;
                }
            } else if (node->op == HOTCALL_OP_APPEND) {
                went_well = append(run, node);
            } else if (node->op == HOTCALL_OP_PUT || node->op == HOTCALL_OP_AT) {
                went_well = access_list(run, node, (enum hotcall_op)node->op);
            } else if (node->op == HOTCALL_OP_FOR_EACH || node->op == HOTCALL_OP_LOOP) {
                went_well = enter_loop(run, node, next);
                next += node->length;
            } else if (node->op <= HOTCALL_OP_XOR) {
                values[node->target] = narrow(compute(values, node), node->function);
            } else if (node->op == HOTCALL_OP_TEST) {
                values[node->target] = holds(values, node);
            } else if (node->op == HOTCALL_OP_TRIM) {
                went_well = trim(run, node);
            } else if (node->op == HOTCALL_OP_BREAK) {
                return true;
            } else {
                next = node->op == HOTCALL_OP_ELSE ? next + node->length : end;
            }
            if (!went_well) {
                return fail(run, node, round);
            }
        }
    }
    return true;
}

sgx_status_t hotcall_run_program(const struct hotcall_program *program,
                                 struct hotcall_outcome *outcome, uint64_t *scratch)
{
    struct run run;
    run.rounds_left = HOTCALL_MAX_ROUNDS;
    run.calls = run.round = 0;
    run.failed = NULL;
    run.context.scratch = scratch;
    run.context.status = hotcall_load(&run, program);
    if (run.context.status == SGX_SUCCESS) {
        sgx_lfence(); /* nothing runs on the guess that the graph is valid */
        execute(&run, NULL, 0, run.n_nodes, 1);
    }
    outcome->node = run.failed ? (uint64_t)(run.failed - run.nodes) : 0;
    outcome->calls = run.calls;
    outcome->round = run.round;
    return run.context.status;
}
