/* Private to hotcall_macros.h: what its macros expand to.
 *
 * Each operand is first stored in a local variable, so that it is evaluated once and in order. The
 * variables get unique names from HOTCALL_FRESH_, so that nested macros shadow none. That is what
 * extra macro parameters such as `a`, `b` and `done` are. */
#ifndef CALLFOLD_HOTCALL_LOWERING_H
#define CALLFOLD_HOTCALL_LOWERING_H

#include "hotcall_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Empties `graph` and returns it. `report`, which may be NULL, is kept for the graph's run. */
struct hotcall_graph *hotcall_begin_(struct hotcall_graph *graph, struct hotcall_report *report);
/* Returns a variable of its own that holds `value`: the value itself if it is the last node's
 * temporary result, or else a copy. */
hotcall_value hotcall_name_(struct hotcall_graph *graph, hotcall_value value);
/* Returns list[at] as the type with this `code`, or the element's address if the type is wide. */
hotcall_value hotcall_get_(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                           unsigned code);
/* Adds a comparison of `a` with `b`. `outcomes` says when it is true: bit 0 if a < b, bit 1 if a ==
 * b, and bit 2 if a > b. */
hotcall_value hotcall_compare_(struct hotcall_graph *graph, hotcall_value a, unsigned outcomes,
                               hotcall_value b, unsigned code);
/* Begins `a && b` or `a || b`, and returns the variable for its result. It opens a body for `b`,
 * which runs if `a` compares with 0 as `needs_b_if` says: HOTCALL_NE for &&, HOTCALL_EQ for ||. */
hotcall_value hotcall_begin_logic_(struct hotcall_graph *graph, hotcall_value a,
                                   enum hotcall_test needs_b_if);
/* Sets `result` to whether `b` is true, and closes the body that hotcall_begin_logic_() opened. */
void hotcall_end_logic_(struct hotcall_graph *graph, hotcall_value result, hotcall_value b);
/* Opens a counted loop whose `count` has the type with this `code`, and returns its index. */
hotcall_value hotcall_for_(struct hotcall_graph *graph, hotcall_value count, unsigned code);
void hotcall_break_unless_(struct hotcall_graph *graph, hotcall_value condition);

#ifdef __cplusplus
}
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): they take names, types and operators
/* The graph that is being built, with the current source line noted in it. */
#define HOTCALL_HERE_ hotcall_at_line_(hotcall_graph_, __LINE__)
#define HOTCALL_RESULT_(T, value) (__extension__({ HOTCALL_WRAP_(T, value); }))
#define HOTCALL_NEEDS_WORD_(T)                                                                     \
    HOTCALL_ASSERT_(HOTCALL_IS_WORD_(T),                                                           \
                    "a graph computes only on integers and pointers")
#define HOTCALL_NEEDS_INTEGER_(T)                                                                  \
    HOTCALL_NEEDS_WORD_(T);                                                                        \
    HOTCALL_ASSERT_(!HOTCALL_IS_POINTER_(T), "this must be an integer")
#define HOTCALL_CONVERT_(name, T)                                                                  \
    hotcall_convert_(HOTCALL_HERE_, HOTCALL_VALUE_OF_(name), HOTCALL_CODE_OF_(name),               \
                     HOTCALL_CODE_(T))

/* These return the hotcall_value of the operand `x`, after a check at compile time. A WORD must be
 * an integer or a pointer, and an INDEX an integer. */
#define HOTCALL_WORD_(x) HOTCALL_CHECKED_(HOTCALL_NEEDS_WORD_, x, HOTCALL_FRESH_)
#define HOTCALL_INDEX_(x) HOTCALL_CHECKED_(HOTCALL_NEEDS_INTEGER_, x, HOTCALL_FRESH_)
#define HOTCALL_CHECKED_(check, x, a)                                                              \
    (__extension__({ HOTCALL_TAKE_(a, x); check(HOTCALL_T_(a)); HOTCALL_VALUE_OF_(a); }))

/* The generated header uses this to add the ECall `id`, whose result has type T. `steps` are
 * statements that fill the array `in` with its `n` arguments. */
#define HOTCALL_CALL_(id, T, in, n, steps)                                                         \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_(sizeof(T) <= 8, "the runtime returns no result wider than 8 bytes");       \
        hotcall_value in[n + 1] = {{0}};                                                           \
        steps                                                                                      \
        HOTCALL_WRAP_(T, hotcall_call_(HOTCALL_HERE_, id, in, n));                                 \
    }))
/* Sets in[k] and in[k + 1] to the address and the size of the string `x`. The string must be plain,
 * since its length is taken while the graph is built. */
#define HOTCALL_STRING_(T, x, in, k) HOTCALL_STRING_NAMED_(T, x, in, k, HOTCALL_FRESH_)
#define HOTCALL_STRING_NAMED_(T, x, in, k, text)                                                   \
    {                                                                                              \
        T text;                                                                                    \
        in[k] = HOTCALL_AS_(T, text = (x));                                                        \
        in[k + 1] = hotcall_graph_constant(HOTCALL_HERE_, hotcall_text_size_(text, sizeof *text)); \
    }

#define HOTCALL_LET_(x, a)                                                                         \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, x);                                                                       \
        HOTCALL_WRAP_(HOTCALL_T_(a), hotcall_name_(HOTCALL_HERE_, HOTCALL_VALUE_OF_(a)));          \
    }))

/* In these macros, `first` is array[0] or the chosen member of it. It gives the type and the base
 * address, while the stride is that of a whole element. */
#define HOTCALL_LIST_(first, array, n)                                                             \
    hotcall_graph_list(HOTCALL_HERE_, &(first), (size_t)(n), sizeof((array)[0]))
#define HOTCALL_GET_(first, array, n, i)                                                           \
    HOTCALL_RESULT_(HOTCALL_DECAY_(first),                                                         \
                    hotcall_get_(HOTCALL_HERE_, HOTCALL_LIST_(first, array, n), HOTCALL_INDEX_(i), \
                                 HOTCALL_IS_ARRAY_(first) ? (unsigned)HOTCALL_WIDE_                \
                                                          : HOTCALL_CODE_(HOTCALL_DECAY_(first))))
#define HOTCALL_AT_(first, array, n, i)                                                            \
    HOTCALL_RESULT_(HOTCALL_DECAY_(&(first)),                                                      \
                    hotcall_graph_at(HOTCALL_HERE_, HOTCALL_LIST_(first, array, n),                \
                                     HOTCALL_INDEX_(i)))
#define HOTCALL_PUT_(first, array, n, i, x)                                                        \
    HOTCALL_PUT_NAMED_(first, array, n, i, x, HOTCALL_FRESH_)
#define HOTCALL_PUT_NAMED_(first, array, n, i, x, value)                                           \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_(HOTCALL_IS_WRITABLE_(first) && sizeof(HOTCALL_DECAY_(first)) <= 8,         \
                        "a graph stores only to what is writable, and at most 8 bytes wide");      \
        hotcall_value value = HOTCALL_AS_(HOTCALL_DECAY_(first), x);                               \
        hotcall_graph_put(HOTCALL_HERE_, HOTCALL_LIST_(first, array, n), HOTCALL_INDEX_(i), value);\
        hotcall_graph_type(hotcall_graph_, HOTCALL_CODE_(HOTCALL_DECAY_(first)));                  \
    }))

#define HOTCALL_CAST_(T, x, a)                                                                     \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, x);                                                                       \
        HOTCALL_NEEDS_WORD_(T);                                                                    \
        HOTCALL_NEEDS_WORD_(HOTCALL_T_(a));                                                        \
        HOTCALL_WRAP_(T, HOTCALL_CONVERT_(a, T));                                                  \
    }))

/* A macro cannot inspect the token `op`, so it identifies the operator by applying it to constants.
 * `0 op 1`, `1 op 1` and `1 op 0` show whether a comparison is true for less, equal and greater. */
#define HOTCALL_IS_(x, op, y, a, b, T)                                                             \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_((2 op 7) == (0 op 1) && (70 op 2) == (1 op 0) &&                           \
                        (0 op 1) + (1 op 1) + (1 op 0) < 3, "HOTCALL_IS needs a comparison");      \
        HOTCALL_TAKE_(a, x);                                                                       \
        HOTCALL_TAKE_(b, y);                                                                       \
        typedef HOTCALL_DECAY_(1 ? (HOTCALL_T_(a))0 : (HOTCALL_T_(b))0) T;                         \
        HOTCALL_NEEDS_WORD_(T);                                                                    \
        HOTCALL_WRAP_(int, hotcall_compare_(HOTCALL_HERE_, HOTCALL_CONVERT_(a, T),                 \
                                             1U * (0 op 1) + 2U * (1 op 1) + 4U * (1 op 0),        \
                                             HOTCALL_CONVERT_(b, T), HOTCALL_CODE_(T)));           \
    }))
/* Identifies an operator from the result of `22 op 7`. HOTCALL_OP_CALL stands for an unknown
 * one. */
#define HOTCALL_OPERATION_(result)                                                                 \
    ((result) == 29 ? HOTCALL_OP_ADD : (result) == 15 ? HOTCALL_OP_SUBTRACT                        \
     : (result) == 154 ? HOTCALL_OP_MULTIPLY : (result) == 6 ? HOTCALL_OP_AND                      \
     : (result) == 23 ? HOTCALL_OP_OR : (result) == 17 ? HOTCALL_OP_XOR : HOTCALL_OP_CALL)
#define HOTCALL_OP_(x, op, y, a, b, T)                                                             \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_(HOTCALL_OPERATION_(22 op 7) != HOTCALL_OP_CALL,                            \
                        "HOTCALL_OP needs one of + - * & | ^");                                    \
        HOTCALL_TAKE_(a, x);                                                                       \
        HOTCALL_TAKE_(b, y);                                                                       \
        HOTCALL_NEEDS_INTEGER_(HOTCALL_T_(a));                                                     \
        HOTCALL_NEEDS_INTEGER_(HOTCALL_T_(b));                                                     \
        typedef HOTCALL_DECAY_((HOTCALL_T_(a))0 + (HOTCALL_T_(b))0) T;                             \
        HOTCALL_WRAP_(T, hotcall_graph_compute(HOTCALL_HERE_, HOTCALL_VALUE_OF_(a),                \
                                                HOTCALL_OPERATION_(22 op 7), HOTCALL_VALUE_OF_(b), \
                                                HOTCALL_CODE_(T)));                                \
    }))
#define HOTCALL_LOGIC_(x, needs_b_if, y, result)                                                   \
    (__extension__({                                                                               \
        hotcall_value result = hotcall_begin_logic_(HOTCALL_HERE_, HOTCALL_WORD_(x), needs_b_if);  \
        hotcall_end_logic_(HOTCALL_HERE_, result, HOTCALL_WORD_(y));                               \
        HOTCALL_WRAP_(int, result);                                                                \
    }))

/* The `for` makes two passes: the first builds the body, and the second the `else` branch, if there
 * is one. C's `break` in a body would skip the step that closes it, so the graph would be
 * refused. */
#define HOTCALL_IF_(condition, pass)                                                               \
    for (int pass = (hotcall_graph_if(HOTCALL_HERE_, HOTCALL_WORD_(condition), HOTCALL_NE,         \
                                      hotcall_value_(0)), 0);                                      \
         pass < 2; (pass++ ? hotcall_graph_end : hotcall_graph_else)(hotcall_graph_))              \
        if (pass == 0)
#define HOTCALL_WHILE_(condition, done)                                                            \
    for (int done = (hotcall_graph_loop(HOTCALL_HERE_),                                            \
                     hotcall_break_unless_(HOTCALL_HERE_, HOTCALL_WORD_(condition)), 0);           \
         !done; done = 1, hotcall_graph_end(hotcall_graph_))
/* Declares `name` as the result of `opening`, which opens a loop in the graph. It then executes the
 * body that follows once, and closes the loop. */
#define HOTCALL_LOOP_(name, opening, done)                                                         \
    for (int done = 0; !done; done = 1)                                                            \
        for (HOTCALL_AUTO_ name = opening; !done;                                                  \
             (void)name, done = 1, hotcall_graph_end(hotcall_graph_))
#define HOTCALL_COUNT_(n, a)                                                                       \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, n);                                                                       \
        HOTCALL_NEEDS_INTEGER_(HOTCALL_T_(a));                                                     \
        HOTCALL_WRAP_(HOTCALL_T_(a),                                                               \
                       hotcall_for_(HOTCALL_HERE_, HOTCALL_VALUE_OF_(a), HOTCALL_CODE_OF_(a)));    \
    }))
#define HOTCALL_ELEMENT_(array, n, count, i, ...)                                                  \
    (__extension__({                                                                               \
        size_t count = (size_t)(n);                                                                \
        HOTCALL_AUTO_ i = HOTCALL_COUNT_(count, HOTCALL_FRESH_);                                   \
        HOTCALL_LET_(HOTCALL_GET_((array)[0] __VA_ARGS__, array, count, i), HOTCALL_FRESH_);       \
    }))
#define HOTCALL_MAP_(results, element, array, n, x, count, i)                                      \
    do {                                                                                           \
        size_t count = (size_t)(n);                                                                \
        HOTCALL_FOR(i, count) {                                                                    \
            HOTCALL_LET(element, HOTCALL_GET(array, count, i, ));                                  \
            HOTCALL_PUT(results, count, i, x, );                                                   \
        }                                                                                          \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif
