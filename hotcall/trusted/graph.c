/* The interpreter for a validated graph. The host controls the graph's values. So a value reaches
 * memory only as an index, which is checked against its list, or as an ECall's argument. */
#include "../common/elements.h"
#include "trusted.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define HOTCALL_MAX_ROUNDS 256
#endif

/* The tests come in pairs, such as EQ and NE, of which the odd-numbered one is the negation. */
INLINE bool test_holds(const uint64_t *values, const struct hotcall_node *node)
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

/* Runs a GET, PUT or AT node. Returns false if its index is out of range. */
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

/* Returns the address of an element in a list of words. It multiplies by the list's own width and
 * not by 8, so that even a mispredicted access stays inside the list. */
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

enum { LINE_WORDS = 8 };

/* Returns whether LINE_WORDS words of a list are 0. If they are not all in the list, as under a
 * mispredicted branch, it reads only the list's first word. */
INLINE bool is_zero_line(const struct hotcall_array *list, uint64_t first)
{
    uint64_t inside =
        mask_if_below(first, list->count) & mask_if_below(first + LINE_WORDS - 1, list->count);
    uint64_t address = list->address + (first & inside) * list->width, bits = 0;
    uint64_t step = list->width & inside;
#pragma GCC unroll 8
    for (size_t i = 0; i < LINE_WORDS; i++, address += step) {
        bits |= read_word(address & -8);
    }
    return !bits;
}

/* This is not inlined, because it would take registers from the loop in execute(). */
static __attribute__((noinline)) bool trim(struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_array list = *list_of(run, node);
    uint64_t end = run->values[node->target], most = run->values[node->in[0]];
    if (end > list.count || most > end) {
        return false;
    }
    for (; most >= LINE_WORDS && is_zero_line(&list, end - LINE_WORDS); most -= LINE_WORDS) {
        end -= LINE_WORDS;
    }
    for (; most >= 2 && !(read_word(word_at(&list, end - 1)) | read_word(word_at(&list, end - 2)));
         most -= 2) {
        end -= 2;
    }
    run->values[node->target] = end;
    return true;
}

/* Notes the node and the round at which the graph stopped, unless a node nested in this one already
 * has. Always returns false. */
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

/* Runs a loop whose body begins at node `first`. A counted loop with more rounds than the graph has
 * left fails before its first round. */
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

/* Runs the nodes from `first` up to `end`, `rounds` times. They are the body of `loop`, or the
 * whole graph if `loop` is NULL. Only loops recurse; an IF just skips ahead. Returns false on a
 * failure. */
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
            bool succeeded = true;
            if (node->op == HOTCALL_OP_CALL) {
                if (run->attachment) {
                    run->attachment->position = values[POSITION_VALUE];
                }
                values[node->target] = thunk_of(node->function)(values, node->in, &run->context);
                succeeded = run->context.status == SGX_SUCCESS;
                run->calls += succeeded; /* counts the call without a branch */
                if (node->mode) {
                    values[node->list] = run->context.status;
                    run->context.status = SGX_SUCCESS;
                    continue;
                }
            } else if (node->op == HOTCALL_OP_GET) {
                succeeded = access_list(run, node, HOTCALL_OP_GET);
            } else if (node->op == HOTCALL_OP_IF) {
                if (!test_holds(values, node)) {
                    next += node->length;
                }
            } else if (node->op == HOTCALL_OP_APPEND) {
                succeeded = append(run, node);
            } else if (node->op == HOTCALL_OP_PUT || node->op == HOTCALL_OP_AT) {
                succeeded = access_list(run, node, (enum hotcall_op)node->op);
            } else if (node->op == HOTCALL_OP_FOR_EACH || node->op == HOTCALL_OP_LOOP) {
                succeeded = enter_loop(run, node, next);
                next += node->length;
            } else if (node->op <= HOTCALL_OP_XOR) {
                values[node->target] = narrow(compute(values, node), node->function);
            } else if (node->op == HOTCALL_OP_TEST) {
                values[node->target] = test_holds(values, node);
            } else if (node->op == HOTCALL_OP_TRIM) {
                succeeded = trim(run, node);
            } else if (node->op == HOTCALL_OP_BREAK) {
                return true;
            } else {
                /* An ELSE is reached only from the end of its IF's body, so its own body is
                 * skipped. The one other operation is CONTINUE, which ends the round. */
                next = node->op == HOTCALL_OP_ELSE ? next + node->length : end;
            }
            if (!succeeded) {
                return fail(run, node, round);
            }
        }
    }
    return true;
}

static sgx_status_t run_in(struct run *run, const struct hotcall_program *program,
                           struct hotcall_outcome *outcome, uint64_t *scratch)
{
    run->rounds_left = HOTCALL_MAX_ROUNDS;
    run->calls = run->round = 0;
    run->failed = NULL;
    run->context.scratch = scratch;
    run->context.status = hotcall_load(run, program);
    if (run->context.status == SGX_SUCCESS) {
        sgx_lfence(); /* no node may run speculatively before the validation is done */
        run->attachment = run->n_values > POSITION_VALUE ? hotcall_attachment() : NULL;
        execute(run, NULL, 0, run->n_nodes, 1);
    }
    outcome->node = run->failed ? (uint64_t)(run->failed - run->nodes) : 0;
    outcome->calls = run->calls;
    outcome->round = run->round;
    return run->context.status;
}

static __attribute__((noinline)) sgx_status_t run_on_stack(const struct hotcall_program *program,
                                                           struct hotcall_outcome *outcome,
                                                           uint64_t *scratch)
{
    struct run run;
    run.is_valid = false;
    return run_in(&run, program, outcome, scratch);
}

/* A call in a graph should have as much stack as it has alone. So a graph's copy goes into one of
 * these static slots, and onto the stack only if more graphs than this run at once. */
enum { STATIC_RUNS = 8 };

/* The host's address of the graph that each slot ran last. It is only a hint of where a validated
 * copy may lie. */
static uint64_t last_nodes[STATIC_RUNS];

/* Returns the slot to try first: one that ran this graph, or else each slot in turn. */
static size_t slot_for(const struct hotcall_program *program)
{
    static size_t turn;
    for (size_t i = 0; i < STATIC_RUNS; i++) {
        if (load(&last_nodes[i]) == (uintptr_t)program->nodes) {
            return i;
        }
    }
    return __atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED);
}

sgx_status_t hotcall_run_program(const struct hotcall_program *program,
                                 struct hotcall_outcome *outcome, uint64_t *scratch)
{
    static struct __attribute__((aligned(64))) {
        bool is_taken;
        struct run run;
    } slots[STATIC_RUNS];
    for (size_t first = slot_for(program), tried = 0; tried < STATIC_RUNS; tried++) {
        size_t i = (first + tried) % STATIC_RUNS;
        if (!__atomic_load_n(&slots[i].is_taken, __ATOMIC_RELAXED) &&
            !__atomic_exchange_n(&slots[i].is_taken, true, __ATOMIC_ACQUIRE)) {
            sgx_lfence(); /* no slot may be used speculatively while another thread has it */
            if (load(&last_nodes[i]) != (uintptr_t)program->nodes) {
                store(&last_nodes[i], (uintptr_t)program->nodes);
            }
            sgx_status_t status = run_in(&slots[i].run, program, outcome, scratch);
            __atomic_store_n(&slots[i].is_taken, false, __ATOMIC_RELEASE);
            return status;
        }
    }
    return run_on_stack(program, outcome, scratch);
}
