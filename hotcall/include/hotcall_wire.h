/* The layout of the memory that the program and the enclave share: graphs, requests and channels.
 * All of it lies outside the enclave. The enclave accesses it only in whole aligned 8-byte words,
 * since narrower accesses can leak stale data through MMIO. */
#ifndef CALLFOLD_HOTCALL_WIRE_H
#define CALLFOLD_HOTCALL_WIRE_H

#include <stdint.h>

enum {
    HOTCALL_MAX_ARGUMENTS = 16,
    HOTCALL_MAX_NODES = 256,
    HOTCALL_MAX_VALUES = 256,
    HOTCALL_MAX_LISTS = 64,
    HOTCALL_MAX_DEPTH = 16,
    HOTCALL_MAX_ROUNDS = 1 << 24, /* in one run of a graph, over all of its loops */
    HOTCALL_MAX_OCALLS = 1024,    /* only an OCall with a lower id can be made hot */
    HOTCALL_SCRATCH_WORDS = 32,
};

/* The operations of a graph's nodes. A graph is a small program over an array of 64-bit values. In
 * the comments, `target` is the value that a node writes, and `a` and `b` are the values that its
 * in[0] and in[1] name. A node's body is the `length` nodes that follow it. */
enum hotcall_op {
    HOTCALL_OP_CALL,     /* target = function(in[0], in[1], ...) */
    HOTCALL_OP_FOR_EACH, /* for (target = 0; target < a; target++) the body */
    HOTCALL_OP_IF,       /* if (a test b) the body */
    HOTCALL_OP_GET,      /* target = list[a] */
    HOTCALL_OP_PUT,      /* list[a] = b */
    HOTCALL_OP_AT,       /* target = &list[a] */
    HOTCALL_OP_ADD,      /* target = a + b; the next five differ only in the operator */
    HOTCALL_OP_SUBTRACT,
    HOTCALL_OP_MULTIPLY,
    HOTCALL_OP_AND,
    HOTCALL_OP_OR,
    HOTCALL_OP_XOR,
    HOTCALL_OP_TEST, /* target = a test b */
    HOTCALL_OP_ELSE, /* runs its body if the test of the IF just before it failed */
    HOTCALL_OP_LOOP, /* repeats its body until a BREAK */
    HOTCALL_OP_BREAK,
    HOTCALL_OP_CONTINUE,
    /* list[target++] = in[k], for each k below `mode`. The list must consist of aligned words. */
    HOTCALL_OP_APPEND,
    /* target -= 2 while the two words before list[target] are 0, but by no more than `a` in all. */
    HOTCALL_OP_TRIM,
};

/* The comparisons. LT and GE compare signed numbers, and BELOW and NOT_BELOW unsigned ones. */
enum hotcall_test {
    HOTCALL_EQ,
    HOTCALL_NE,
    HOTCALL_LT,
    HOTCALL_GE,
    HOTCALL_BELOW,
    HOTCALL_NOT_BELOW,
};

/* A type code is a size in bytes, plus HOTCALL_SIGNED for an integer that is sign-extended to 64
 * bits. For example, int32_t is `4 | HOTCALL_SIGNED`. HOTCALL_SIZE is the mask for the size. */
enum { HOTCALL_SIZE = 0xfff, HOTCALL_SIGNED = 0x1000 };

/* One step of a graph. `op` is a hotcall_op, and `target` and `in` are indices of values. */
struct hotcall_node {
    uint8_t op, target;
    /* The index of the list that the node accesses. A CALL whose `mode` is set has here the index
     * of the value that receives its status. */
    uint8_t list;
    /* For IF and TEST, a hotcall_test. For GET, PUT and AT, a step that is added to `a` after the
     * access. For CALL, whether the graph goes on if the call fails. For APPEND, how many values it
     * stores. */
    uint8_t mode;
    /* For CALL, the ECall's id. For other nodes a type code: that of an operation's result, of a
     * loop's count, or of the bytes that are accessed at the start of an element. The code 0 stands
     * for the whole word or element, unsigned. */
    uint16_t function;
    uint16_t length; /* how many of the following nodes are this node's body */
    uint8_t in[HOTCALL_MAX_ARGUMENTS];
};

/* A list: an array in the host's memory, with `count` elements of `width` bytes. */
struct hotcall_array {
    uint64_t address, count, width;
};

/* A graph, as the enclave receives it. `values` are the initial values of each run. */
struct hotcall_program {
    const struct hotcall_node *nodes;
    const uint64_t *values;
    const struct hotcall_array *lists;
    uint64_t n_nodes, n_values, n_lists;
};

/* What a request asks for. Each comment says what the request's `words` hold. */
enum hotcall_command {
    /* The request has been answered, or there is none. */
    HOTCALL_DONE,
    /* Makes one call. The words are an ECall's arguments, and words[0] receives its result. For an
     * OCall, they are the addresses of its marshalling struct and of its thread's mailbox. */
    HOTCALL_CALL,
    /* Runs a graph. The words are a hotcall_program, and receive a hotcall_outcome. */
    HOTCALL_GRAPH,
    /* Makes the calling thread the worker. The words are the address of the channel to poll, and
     * the number of empty polls after which the worker leaves the enclave. */
    HOTCALL_SERVE,
    /* Turns a hot OCall on or off. The words are the address of the channel, the OCall's id, and a
     * hotcall_choice. The id HOTCALL_MAX_OCALLS turns them all off. */
    HOTCALL_OCALLS,
    /* Makes one ECall from its marshalling struct, whose address is words[0]. words[1] is set to 1
     * once the call has begun. */
    HOTCALL_BRIDGE,
};

enum hotcall_choice {
    HOTCALL_NOT_HOT,
    HOTCALL_ALWAYS_HOT,
    HOTCALL_HOT_BY_MAILBOX, /* only on a thread whose mailbox permits it */
};

struct hotcall_outcome {
    uint64_t node, calls, round; /* as in hotcall_report */
};

/* A call with up to seven arguments travels there and back in one cache line. */
struct __attribute__((aligned(64))) hotcall_request {
    /* Bits 0 to 7 hold a hotcall_command, and bits 8 to 31 a serial number. Bits 32 to 63 hold a
     * call's id, or the status once the command is HOTCALL_DONE. */
    uint64_t header;
    uint64_t words[HOTCALL_MAX_ARGUMENTS];
    /* Space for a marshalling struct, which the SDK's bridges accept only outside the enclave. */
    uint64_t scratch[HOTCALL_SCRATCH_WORDS];
    /* The address of the mailbox through which the engine folds the request's OCalls, or 0. */
    uint64_t mailbox;
};

/* The mailbox through which one sender at a time passes requests to a polling worker. Its parts lie
 * 128 bytes apart, since the processor's prefetcher moves cache lines in pairs. */
struct hotcall_channel {
    struct hotcall_request request;
    /* The serial number of the last request that the worker claimed or its sender withdrew. Senders
     * touch this only to withdraw, so its cache line usually stays with the worker's core. */
    __attribute__((aligned(128))) uint64_t claimed;
    __attribute__((aligned(128))) uint64_t open; /* set while a worker is polling */
    uint64_t dedicated; /* if set, senders wait even while it is not open */
    uint64_t patience;  /* how often a sender polls before it withdraws */
    uint64_t withdrawn; /* set if a sender gave up on the worker, or wants it out */
    /* The serial number of the last posted request. */
    __attribute__((aligned(128))) uint64_t serial;
    uint64_t missed; /* how many OCalls found the channel closed */
};

/* Returns a request's header, without a serial number. `detail` is a call's id or a status. */
static inline uint64_t hotcall_header(enum hotcall_command command, uint32_t detail)
{
    return (uint64_t)detail << 32 | (uint64_t)command;
}

#endif
