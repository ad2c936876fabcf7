/* The memory that the two halves of the runtime share. All of it lies outside the enclave, which
 * writes it only in whole aligned words: a narrower write can leak stale data through MMIO. */
#ifndef HOTCALL_WIRE_H
#define HOTCALL_WIRE_H

#include <stdint.h>

enum {
    HOTCALL_MAX_ARGUMENTS = 16,
    HOTCALL_MAX_NODES = 256,
    HOTCALL_MAX_VALUES = 256,
    HOTCALL_MAX_LISTS = 32,
    HOTCALL_MAX_DEPTH = 16,
    HOTCALL_MAX_ROUNDS = 1 << 24, /* of all the loops of one graph together */
    HOTCALL_SCRATCH_WORDS = 32,
};

/* A graph is a program over 64-bit values. `a` and `b` are the values in[0] and in[1]. */
enum hotcall_op {
    HOTCALL_OP_CALL,     /* target = function(in[0], in[1], ...) */
    HOTCALL_OP_FOR_EACH, /* for (target = 0; target < a; target++) the body */
    HOTCALL_OP_IF,       /* if (a test b) the body */
    HOTCALL_OP_GET,      /* target = list[a], zero-extended */
    HOTCALL_OP_PUT,      /* list[a] = b */
    HOTCALL_OP_AT,       /* target = &list[a] */
    HOTCALL_OP_ADD,      /* target = a + b */
};

/* Order is that of signed numbers. */
enum hotcall_test { HOTCALL_EQ, HOTCALL_NE, HOTCALL_LT, HOTCALL_GE };

struct hotcall_node {
    uint8_t op, target, list;
    uint8_t mode; /* for IF, its test; for GET and PUT, what is then added to a */
    uint16_t function;
    uint16_t length; /* of the body: the nodes that follow this one */
    uint8_t in[HOTCALL_MAX_ARGUMENTS];
};

struct hotcall_array {
    uint64_t address, count, width;
};

struct hotcall_program {
    const struct hotcall_node *nodes;
    const uint64_t *values;
    const struct hotcall_array *lists;
    uint64_t n_nodes, n_values, n_lists;
};

/* The low half of a request's header. The high half is the ECall's id, or, once done, a status. */
enum hotcall_command { HOTCALL_DONE, HOTCALL_CALL, HOTCALL_GRAPH, HOTCALL_SERVE };

/* A call with up to seven arguments travels there and back in one cache line. */
struct __attribute__((aligned(64))) hotcall_request {
    uint64_t header;
    /* In: the arguments, or a program. Out: the result, or the node at which a graph stopped. */
    uint64_t words[HOTCALL_MAX_ARGUMENTS];
    uint64_t scratch[HOTCALL_SCRATCH_WORDS]; /* the SDK's bridges want their struct outside */
};

/* Whoever moves `owner` away from FREE has the request. The worker takes it to fall asleep, so
 * no request can be posted to a sleeper. */
enum hotcall_owner { HOTCALL_ASLEEP, HOTCALL_FREE, HOTCALL_TAKEN };

struct hotcall_channel {
    struct hotcall_request request;
    /* Two lines away, since the prefetcher moves lines in pairs. */
    __attribute__((aligned(128))) uint64_t owner;
};

static inline uint64_t hotcall_header(enum hotcall_command command, uint32_t detail)
{
    return (uint64_t)detail << 32 | (uint64_t)command;
}

static inline int hotcall_take_channel(struct hotcall_channel *channel, enum hotcall_owner owner)
{
    uint64_t expected = HOTCALL_FREE;
    return __atomic_compare_exchange_n(&channel->owner, &expected, (uint64_t)owner, 0,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

#endif
