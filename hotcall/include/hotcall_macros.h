/* Graphs written like the code that they replace, and checked against the EDL by the compiler.
 *
 * The block runs once, to build the graph, and each of its branches and loop bodies once with it.
 * So plain C in it is evaluated then, and C's break, continue, goto and return do not belong in it.
 * An operand is a plain expression, or one of those here. docs/runtime.md has examples. */
#ifndef HOTCALL_MACROS_H
#define HOTCALL_MACROS_H

#include "hotcall_lowering.h"

// clang-format off

/* Builds the block that follows, runs it in one transition, and fills a struct hotcall_report. */
#define HOTCALL_BUNDLE(runtime, report)                                                            \
    for (struct hotcall_graph hotcall_bundle_,                                                     \
         *hotcall_graph_ = hotcall_begin_(&hotcall_bundle_, report);                               \
         hotcall_graph_;                                                                           \
         hotcall_run_reporting(runtime, hotcall_graph_, hotcall_graph_->outcome),                  \
         hotcall_graph_ = NULL)
/* Only builds it, for hotcall_run_reporting() to run any number of times. */
#define HOTCALL_GRAPH_OF(graph)                                                                    \
    for (struct hotcall_graph *hotcall_graph_ = hotcall_begin_(graph, NULL); hotcall_graph_;       \
         hotcall_graph_ = NULL)

/* An ECall, with the arguments that its proxy takes after the result. It gives the result. */
#define HOTCALL(function, ...) ((void)HOTCALL_ID_##function, HOTCALL_ADD_##function(__VA_ARGS__))
/* The status of the call just before it. If that call fails, it gives 0 and the graph goes on. */
#define HOTCALL_STATUS(call)                                                                       \
    HOTCALL_RESULT_(sgx_status_t, hotcall_graph_status(HOTCALL_HERE_, (call).value))

/* A variable of the graph's, with the operand's type; and an assignment to one. */
#define HOTCALL_LET(name, x) HOTCALL_AUTO_ name = HOTCALL_LET_(x, HOTCALL_FRESH_)
#define HOTCALL_SET(name, x)                                                                       \
    hotcall_assign_(HOTCALL_HERE_, (name).value, HOTCALL_AS_(HOTCALL_TYPE_(name), x))

/* array[i], &array[i] and array[i] = x, at that point of the run, in an array of `n`. A last
 * argument such as `.port` picks a member. An index out of range stops the graph. */
#define HOTCALL_GET(array, n, i, ...) HOTCALL_GET_((array)[0] __VA_ARGS__, array, n, i)
#define HOTCALL_AT(array, n, i, ...) HOTCALL_AT_((array)[0] __VA_ARGS__, array, n, i)
#define HOTCALL_PUT(array, n, i, x, ...) HOTCALL_PUT_((array)[0] __VA_ARGS__, array, n, i, x)
/* Likewise for a variable of the program's. */
#define HOTCALL_LOAD(variable) HOTCALL_GET(&(variable), 1, 0, )
#define HOTCALL_STORE(variable, x) HOTCALL_PUT(&(variable), 1, 0, x, )

/* With C's own conversions. IS takes == != < <= > >=, and OP takes + - * & | ^. */
#define HOTCALL_IS(a, op, b) HOTCALL_IS_(a, op, b, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_)
#define HOTCALL_OP(a, op, b) HOTCALL_OP_(a, op, b, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_)
#define HOTCALL_CAST(type, x) HOTCALL_CAST_(type, x, HOTCALL_FRESH_)
/* The calls in `b` are made only if `a` does not settle it. */
#define HOTCALL_AND(a, b) HOTCALL_LOGIC_(a, HOTCALL_NE, b, HOTCALL_FRESH_)
#define HOTCALL_OR(a, b) HOTCALL_LOGIC_(a, HOTCALL_EQ, b, HOTCALL_FRESH_)
#define HOTCALL_NOT(x)                                                                             \
    HOTCALL_RESULT_(int, hotcall_graph_test(HOTCALL_HERE_, HOTCALL_WORD_(x), HOTCALL_EQ,           \
                                            hotcall_value_(0)))

/* Each is followed by its body. An IF may have C's own `else`, and `else HOTCALL_IF`. */
#define HOTCALL_IF(condition) HOTCALL_IF_(condition, HOTCALL_FRESH_)
#define HOTCALL_WHILE(condition) HOTCALL_WHILE_(condition, HOTCALL_FRESH_)
/* for (i = 0; i < n; i++), where `n` is read once. */
#define HOTCALL_FOR(i, n) HOTCALL_LOOP_(i, HOTCALL_COUNT_(n, HOTCALL_FRESH_), HOTCALL_FRESH_)
/* For each of the first `n` elements; `n` is plain. */
#define HOTCALL_FOR_EACH(element, array, n, ...)                                                   \
    HOTCALL_LOOP_(element,                                                                         \
                  HOTCALL_ELEMENT_(array, n, HOTCALL_FRESH_, HOTCALL_FRESH_, __VA_ARGS__),         \
                  HOTCALL_FRESH_)
#define HOTCALL_BREAK hotcall_graph_break(HOTCALL_HERE_)
#define HOTCALL_CONTINUE hotcall_graph_continue(HOTCALL_HERE_)

/* results[i] = x, which may use `element`, for each element of the array. */
#define HOTCALL_MAP(results, element, array, n, x)                                                 \
    HOTCALL_MAP_(results, element, array, n, x, HOTCALL_FRESH_, HOTCALL_FRESH_)

// clang-format on

#endif
