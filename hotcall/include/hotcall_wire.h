/* The memory that the two halves of the runtime share. All of it lies outside the enclave, which
 * reads and writes it only in whole aligned words: narrower accesses can leak stale data. */
#ifndef HOTCALL_WIRE_H
#define HOTCALL_WIRE_H

#include <stdint.h>

enum {
    HOTCALL_MAX_ARGUMENTS = 16,
    HOTCALL_MAX_NODES = 256,
    HOTCALL_MAX_VALUES = 256,
    HOTCALL_MAX_LISTS = 64,
    HOTCALL_MAX_DEPTH = 16,
    HOTCALL_MAX_ROUNDS = 1 << 24, /* of all the loops of one graph together */
    HOTCALL_MAX_OCALLS = 1024,    /* the ids that can be made hot */
    HOTCALL_SCRATCH_WORDS = 32,
};

/* A graph is a program over 64-bit values. `a` and `b` are the values in[0] and in[1]. */
enum hotcall_op {
    HOTCALL_OP_CALL,     /* target = function(in[0], in[1], ...) */
    HOTCALL_OP_FOR_EACH, /* for (target = 0; target < a; target++) the body */
    HOTCALL_OP_IF,       /* if (a test b) the body */
    HOTCALL_OP_GET,      /* target = list[a] */
    HOTCALL_OP_PUT,      /* list[a] = b */
    HOTCALL_OP_AT,       /* target = &list[a] */
    HOTCALL_OP_ADD,      /* target = a + b, and likewise the next five */
    HOTCALL_OP_SUBTRACT,
    HOTCALL_OP_MULTIPLY,
    HOTCALL_OP_AND,
    HOTCALL_OP_OR,
    HOTCALL_OP_XOR,
    HOTCALL_OP_TEST, /* target = a test b */
    HOTCALL_OP_ELSE, /* the body, unless that of the IF just before it ran */
    HOTCALL_OP_LOOP, /* the body, until a BREAK */
    HOTCALL_OP_BREAK,
    HOTCALL_OP_CONTINUE,
    HOTCALL_OP_APPEND, /* list[target++] = in[0], and so on for `mode` values; of aligned words */
    HOTCALL_OP_TRIM, /* target -= 2 while the two words before list[target] are 0, by `a` at most */
};

/* LT and GE order signed numbers, and the last two unsigned ones. */
enum hotcall_test {
    HOTCALL_EQ,
    HOTCALL_NE,
    HOTCALL_LT,
    HOTCALL_GE,
    HOTCALL_BELOW,
    HOTCALL_NOT_BELOW,
};

/* A type is a size in bytes, plus HOTCALL_SIGNED for an integer whose sign fills its word. */
enum { HOTCALL_SIZE = 0xfff, HOTCALL_SIGNED = 0x1000 };

struct hotcall_node {
    uint8_t op, target;
    uint8_t list; /* for a CALL with a mode, the value that receives its status */
    /* For IF and TEST, the test. For GET, PUT and AT, what is then added to a. For CALL, whether
     * the graph goes on if the call fails. */
    uint8_t mode;
    /* For CALL, the ECall's id. Otherwise the type of the result, of the count, or of the start of
     * the element; 0 is the whole word or element, unsigned. */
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

/* What a request's words hold, on the way in and on the way out. */
enum hotcall_command {
    HOTCALL_DONE,
    HOTCALL_CALL,   /* the arguments; the result. For an OCall, its marshalling struct */
    HOTCALL_GRAPH,  /* a program; a hotcall_outcome */
    HOTCALL_SERVE,  /* a channel to poll, and for how many empty polls */
    HOTCALL_OCALLS, /* a channel, an OCall's id or HOTCALL_MAX_OCALLS for all, and on or off */
};

struct hotcall_outcome {
    uint64_t node, calls, round; /* as in hotcall_report */
};

/* A call with up to seven arguments travels there and back in one cache line. */
struct __attribute__((aligned(64))) hotcall_request {
    /* From the low end: a command (8 bits), a serial number (24), and a call's id or, once done,
     * its status (32). */
    uint64_t header;
    uint64_t words[HOTCALL_MAX_ARGUMENTS];
    uint64_t scratch[HOTCALL_SCRATCH_WORDS]; /* the SDK's bridges want their struct outside */
};

/* Its parts are two lines apart, since the prefetcher moves lines in pairs. */
struct hotcall_channel {
    struct hotcall_request request;
    /* The last request that the worker claimed or its sender withdrew. Only a withdrawal takes this
     * line from the worker's core. */
    __attribute__((aligned(128))) uint64_t claimed;
    __attribute__((aligned(128))) uint64_t open;   /* a worker is polling */
    uint64_t dedicated;                            /* senders wait for one even if not */
    uint64_t patience;                             /* polls before a sender withdraws */
    uint64_t withdrawn;                            /* one did: the worker had no core */
    __attribute__((aligned(128))) uint64_t serial; /* of the last request */
    uint64_t missed;                               /* OCalls that found it closed */
};

static inline uint64_t hotcall_header(enum hotcall_command command, uint32_t detail)
{
    return (uint64_t)detail << 32 | (uint64_t)command;
}

#endif
