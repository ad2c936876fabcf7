/* A fast path for the commonest loop, as HOTCALL_FOR_EACH and HOTCALL_MAP mostly build it: a
 * counted loop that gets an element, makes one call, and perhaps puts the result. The effect is the
 * same as in graph.c's interpreter, but the nodes are decoded only once. */
#include "../common/elements.h"
#include "trusted.h"

/* Returns whether `node` is an `op` at the loop's index, in a list of at least `count` elements. */
static bool follows_loop_index(const struct run *run, const struct hotcall_node *node,
                               enum hotcall_op op, const struct hotcall_node *loop, uint64_t count)
{
    return node->op == op && node->in[0] == loop->target && !node->mode &&
           count <= list_of(run, node)->count;
}

bool hotcall_is_iterator(const struct run *run, const struct hotcall_node *loop, uint64_t count)
{
    const struct hotcall_node *get = loop + 1, *call = loop + 2, *put = loop + 3;
    return (loop->length == 2 || (loop->length == 3 && put->in[1] == call->target &&
                                  follows_loop_index(run, put, HOTCALL_OP_PUT, loop, count))) &&
           follows_loop_index(run, get, HOTCALL_OP_GET, loop, count) &&
           get->target != loop->target && call->op == HOTCALL_OP_CALL && !call->mode &&
           call->target != loop->target;
}

/* Runs the loop, and returns how many rounds succeeded. A `to_type` of 0 means that no result is
 * put. The caller guarantees that every element's address is a multiple of `alignment`. */
INLINE uint64_t run_rounds(struct run *run, const struct hotcall_node *loop, uint64_t count,
                           unsigned from_type, unsigned to_type, uint64_t alignment)
{
    const struct hotcall_node *get = loop + 1, *call = loop + 2;
    const struct hotcall_array from = *list_of(run, get), to = *list_of(run, loop + loop->length);
    uint64_t *values = run->values, *counter = &values[loop->target];
    uint64_t *element = &values[get->target], *result = &values[call->target];
    hotcall_thunk *thunk = thunk_of(call->function);
    sgx_lfence(); /* no round may run speculatively before the lists' lengths are checked */
    for (uint64_t round = 0; round < count; round++) {
        uint64_t index = clamp(round, count);
        uint64_t word = read_element((from.address + index * from.width) & -alignment, from_type);
        *counter = round;
        *element = word;
        *result = word = thunk(values, call->in, &run->context);
        if (run->context.status != SGX_SUCCESS) {
            return round;
        }
        if (to_type) {
            write_element((to.address + index * to.width) & -alignment, to_type, word);
        }
    }
    return count;
}

static bool holds_words(const struct run *run, const struct hotcall_node *node)
{
    const struct hotcall_array *list = list_of(run, node);
    return (node->function & HOTCALL_SIZE) == 8 && (list->address | list->width) % 8 == 0;
}

uint64_t hotcall_iterate(struct run *run, const struct hotcall_node *loop, uint64_t count)
{
    const struct hotcall_node *get = loop + 1, *put = loop->length == 3 ? loop + 3 : NULL;
    if (!holds_words(run, get) || (put && !holds_words(run, put))) {
        return run_rounds(run, loop, count, get->function, put ? put->function : 0, 1);
    }
    /* With constant types, the compiler makes a loop of plain word accesses for each case. */
    return put ? run_rounds(run, loop, count, 8, 8, 8) : run_rounds(run, loop, count, 8, 0, 8);
}
