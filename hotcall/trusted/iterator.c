/* A counted loop that only gets an element, makes one call, and perhaps puts the result, as
 * FOR_EACH and MAP mostly do. It runs as any other would, but is decoded only once. */
#include "elements.h"
#include "trusted.h"

static bool steps_through(const struct run *run, const struct hotcall_node *node,
                          enum hotcall_op op, const struct hotcall_node *loop, uint64_t count)
{
    return node->op == op && node->in[0] == loop->target && !node->mode &&
           count <= list_of(run, node)->count;
}

bool hotcall_is_iterator(const struct run *run, const struct hotcall_node *loop, uint64_t count)
{
    const struct hotcall_node *get = loop + 1, *made = loop + 2, *put = loop + 3;
    return (loop->length == 2 || (loop->length == 3 && put->in[1] == made->target &&
                                  steps_through(run, put, HOTCALL_OP_PUT, loop, count))) &&
           steps_through(run, get, HOTCALL_OP_GET, loop, count) && get->target != loop->target &&
           made->op == HOTCALL_OP_CALL && !made->mode && made->target != loop->target;
}

/* A `to_type` of 0 puts nothing. Addresses are known to be multiples of `alignment`. */
INLINE uint64_t step(struct run *run, const struct hotcall_node *loop, uint64_t count,
                     unsigned from_type, unsigned to_type, uint64_t alignment)
{
    const struct hotcall_node *get = loop + 1, *made = loop + 2;
    const struct hotcall_array from = *list_of(run, get), to = *list_of(run, loop + loop->length);
    uint64_t *values = run->values, *counter = &values[loop->target];
    uint64_t *element = &values[get->target], *result = &values[made->target];
    hotcall_thunk *thunk = thunk_of(made->function);
    sgx_lfence(); /* not on the guess that the lists are long enough */
    for (uint64_t round = 0; round < count; round++) {
        uint64_t index = clamp(round, count);
        uint64_t word = read_element((from.address + index * from.width) & -alignment, from_type);
        *counter = round;
        *element = word;
        *result = word = thunk(values, made->in, &run->context);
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
        return step(run, loop, count, get->function, put ? put->function : 0, 1);
    }
    return put ? step(run, loop, count, 8, 8, 8) : step(run, loop, count, 8, 0, 8);
}
