/* Macros for writing a graph like the C code that it replaces. The compiler checks each call
 * against the EDL. docs/runtime.md has examples.
 *
 * The block of a HOTCALL_BUNDLE does not make calls: it builds a graph, which runs afterwards. C
 * executes the block once, including each branch and each loop body exactly once. So C's break,
 * continue, goto and return do not belong in the block.
 *
 * An operand of these macros is either a graph value, which one of them returned and which is known
 * only when the graph runs, or a "plain" C expression, which is evaluated once, while the graph is
 * built. */
#ifndef CALLFOLD_HOTCALL_MACROS_H
#define CALLFOLD_HOTCALL_MACROS_H

#include "hotcall_lowering.h"

// clang-format off

/* Builds a graph from the block that follows, runs it in one transition when the block ends, and
 * fills the struct hotcall_report that `report` points to. */
#define HOTCALL_BUNDLE(runtime, report)                                                            \
    for (struct hotcall_graph hotcall_bundle_,                                                     \
         *hotcall_graph_ = hotcall_begin_(&hotcall_bundle_, report);                               \
         hotcall_graph_;                                                                           \
         hotcall_run_reporting(runtime, hotcall_graph_, hotcall_graph_->outcome),                  \
         hotcall_graph_ = NULL)
/* Builds the block that follows into `*graph`, without running it. hotcall_run_reporting() can then
 * run the graph any number of times. */
#define HOTCALL_GRAPH_OF(graph)                                                                    \
    for (struct hotcall_graph *hotcall_graph_ = hotcall_begin_(graph, NULL); hotcall_graph_;       \
         hotcall_graph_ = NULL)

/* Adds the ECall `function` to the graph, and returns its result. The arguments are those that the
 * EDL declares, without an enclave id or a result pointer. A string argument must be plain.
 * hotcall_short_name.h lets you write it as HOTCALL. */
#define HOTCALL_ECALL(function, ...)                                                               \
    ((void)HOTCALL_ID_##function, HOTCALL_ADD_##function(__VA_ARGS__))
/* Returns the sgx_status_t of a call, as in HOTCALL_STATUS(HOTCALL(f, x)). If that call fails, its
 * result is 0 and the graph goes on. `call` must be the last thing added to the graph. */
#define HOTCALL_STATUS(call)                                                                       \
    HOTCALL_RESULT_(sgx_status_t, hotcall_graph_status(HOTCALL_HERE_, (call).value))

/* Declares the graph variable `name`, with the type and the value of `x`. */
#define HOTCALL_LET(name, x) HOTCALL_AUTO_ name = HOTCALL_LET_(x, HOTCALL_FRESH_)
/* Assigns `x` to the graph variable `name`, which HOTCALL_LET declared. */
#define HOTCALL_SET(name, x)                                                                       \
    hotcall_assign_(HOTCALL_HERE_, (name).value, HOTCALL_AS_(HOTCALL_TYPE_(name), x))

/* Returns array[i], as it is at this point of the run. `array` and its length `n` are plain, and an
 * index out of range stops the graph. An optional last argument picks a member: with `.port`, the
 * result is array[i].port. */
#define HOTCALL_GET(array, n, i, ...) HOTCALL_GET_((array)[0] __VA_ARGS__, array, n, i)
/* Returns &array[i]. The length `n` and the optional member are as for HOTCALL_GET. */
#define HOTCALL_AT(array, n, i, ...) HOTCALL_AT_((array)[0] __VA_ARGS__, array, n, i)
/* Stores `x` in array[i] at this point of the run. The length `n` and the optional member are as
 * for HOTCALL_GET. The destination may be at most 8 bytes wide. */
#define HOTCALL_PUT(array, n, i, x, ...) HOTCALL_PUT_((array)[0] __VA_ARGS__, array, n, i, x)
/* Returns what the program's `variable` holds at this point of the run, and not when the graph is
 * built. */
#define HOTCALL_LOAD(variable) HOTCALL_GET(&(variable), 1, 0, )
/* Stores `x` in the program's `variable` at this point of the run. */
#define HOTCALL_STORE(variable, x) HOTCALL_PUT(&(variable), 1, 0, x, )

/* Compares two integers or pointers after C's usual conversions, as in HOTCALL_IS(i, <, limit), and
 * returns 1 or 0. `op` is one of == != < <= > >=. */
#define HOTCALL_IS(a, op, b) HOTCALL_IS_(a, op, b, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_)
/* Returns `a op b` for two integers, after C's usual conversions, as in HOTCALL_OP(i, +, 1). `op`
 * is one of + - * & | ^. */
#define HOTCALL_OP(a, op, b) HOTCALL_OP_(a, op, b, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_)
/* Returns `(type)x`. Both types must be integers or pointers. */
#define HOTCALL_CAST(type, x) HOTCALL_CAST_(type, x, HOTCALL_FRESH_)
/* Returns `a && b`. The calls in `b` are made only if `a` is true. */
#define HOTCALL_AND(a, b) HOTCALL_LOGIC_(a, HOTCALL_NE, b, HOTCALL_FRESH_)
/* Returns `a || b`. The calls in `b` are made only if `a` is false. */
#define HOTCALL_OR(a, b) HOTCALL_LOGIC_(a, HOTCALL_EQ, b, HOTCALL_FRESH_)
/* Returns `!x`. */
#define HOTCALL_NOT(x)                                                                             \
    HOTCALL_RESULT_(int, hotcall_graph_test(HOTCALL_HERE_, HOTCALL_WORD_(x), HOTCALL_EQ,           \
                                            hotcall_value_(0)))

/* Runs the body that follows only if `condition` is true when the graph gets there. C's own `else`
 * may follow the body, and so may `else HOTCALL_IF`. */
#define HOTCALL_IF(condition) HOTCALL_IF_(condition, HOTCALL_FRESH_)
/* Repeats the body that follows while `condition` is true. The graph evaluates the condition, and
 * makes the calls in it, before each round. */
#define HOTCALL_WHILE(condition) HOTCALL_WHILE_(condition, HOTCALL_FRESH_)
/* Repeats the body that follows as `for (i = 0; i < n; i++)` would. It declares the graph variable
 * `i` with the type of `n`, and reads `n` only once. */
#define HOTCALL_FOR(i, n) HOTCALL_LOOP_(i, HOTCALL_COUNT_(n, HOTCALL_FRESH_), HOTCALL_FRESH_)
/* Runs the body that follows for each of the first `n` elements of `array`, with the graph variable
 * `element` set to it. `n` is plain. An optional last argument such as `.port` picks a member of
 * each element. */
#define HOTCALL_FOR_EACH(element, array, n, ...)                                                   \
    HOTCALL_LOOP_(element,                                                                         \
                  HOTCALL_ELEMENT_(array, n, HOTCALL_FRESH_, HOTCALL_FRESH_, __VA_ARGS__),         \
                  HOTCALL_FRESH_)
/* Leaves the graph's innermost loop. */
#define HOTCALL_BREAK hotcall_graph_break(HOTCALL_HERE_)
/* Goes on with the next round of the graph's innermost loop. */
#define HOTCALL_CONTINUE hotcall_graph_continue(HOTCALL_HERE_)

/* For each of the first `n` elements of `array`, sets the graph variable `element` to array[i],
 * evaluates `x`, and stores it in results[i]. `n` is plain. For example:
 *
 *     HOTCALL_MAP(cookies, flow, flows, n, HOTCALL(flow_cookie, flow)); */
#define HOTCALL_MAP(results, element, array, n, x)                                                 \
    HOTCALL_MAP_(results, element, array, n, x, HOTCALL_FRESH_, HOTCALL_FRESH_)

// clang-format on

#endif
