/* Private to hotcall_macros.h: what its macros expand to. Operands are named before use, so that
 * each is evaluated once and in order; the names are fresh, so that nesting shadows none. */
#ifndef HOTCALL_LOWERING_H
#define HOTCALL_LOWERING_H

#include "hotcall_types.h"

#ifdef __cplusplus
extern "C" {
#endif

struct hotcall_graph *hotcall_begin_(struct hotcall_graph *graph, struct hotcall_report *report);
hotcall_value hotcall_name_(struct hotcall_graph *graph, hotcall_value value);
hotcall_value hotcall_get_(struct hotcall_graph *graph, hotcall_list list, hotcall_value at,
                           unsigned code);
/* `outcomes` has a bit each for less, equal and greater. */
hotcall_value hotcall_compare_(struct hotcall_graph *graph, hotcall_value a, unsigned outcomes,
                               hotcall_value b, unsigned code);
hotcall_value hotcall_begin_logic_(struct hotcall_graph *graph, hotcall_value a,
                                   enum hotcall_test goes_on);
void hotcall_end_logic_(struct hotcall_graph *graph, hotcall_value result, hotcall_value b);
hotcall_value hotcall_for_(struct hotcall_graph *graph, hotcall_value count, unsigned code);
void hotcall_break_unless_(struct hotcall_graph *graph, hotcall_value condition);

#ifdef __cplusplus
}
#endif

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): they take names, types and operators
#define HOTCALL_HERE_ hotcall_at_line_(hotcall_graph_, __LINE__)
#define HOTCALL_RESULT_(T, value) (__extension__({ HOTCALL_DEFER_(T, value); }))
#define HOTCALL_NEEDS_WORD_(T)                                                                     \
    HOTCALL_ASSERT_(HOTCALL_IS_WORD_(T),                                                           \
                    "a graph computes only on integers and pointers")
#define HOTCALL_NEEDS_INTEGER_(T)                                                                  \
    HOTCALL_NEEDS_WORD_(T);                                                                        \
    HOTCALL_ASSERT_(!HOTCALL_IS_POINTER_(T), "this must be an integer")
#define HOTCALL_CONVERT_(name, T)                                                                  \
    hotcall_convert_(HOTCALL_HERE_, HOTCALL_VALUE_OF_(name), HOTCALL_CODE_OF_(name),               \
                     HOTCALL_CODE_(T))

#define HOTCALL_WORD_(x) HOTCALL_CHECKED_(HOTCALL_NEEDS_WORD_, x, HOTCALL_FRESH_)
#define HOTCALL_INDEX_(x) HOTCALL_CHECKED_(HOTCALL_NEEDS_INTEGER_, x, HOTCALL_FRESH_)
#define HOTCALL_CHECKED_(check, x, a)                                                              \
    (__extension__({ HOTCALL_TAKE_(a, x); check(HOTCALL_T_(a)); HOTCALL_VALUE_OF_(a); }))

/* For generated code. A string is plain, since its length is taken now. */
#define HOTCALL_CALL_(id, T, in, n, steps)                                                         \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_(sizeof(T) <= 8, "the runtime returns no result wider than 8 bytes");       \
        hotcall_value in[n + 1] = {{0}};                                                           \
        steps                                                                                      \
        HOTCALL_DEFER_(T, hotcall_call_(HOTCALL_HERE_, id, in, n));                                \
    }))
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
        HOTCALL_DEFER_(HOTCALL_T_(a), hotcall_name_(HOTCALL_HERE_, HOTCALL_VALUE_OF_(a)));         \
    }))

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
        HOTCALL_DEFER_(T, HOTCALL_CONVERT_(a, T));                                                 \
    }))

/* An operator is recognised by what it makes of some constants. */
#define HOTCALL_IS_(x, op, y, a, b, T)                                                             \
    (__extension__({                                                                               \
        HOTCALL_ASSERT_((2 op 7) == (0 op 1) && (70 op 2) == (1 op 0) &&                           \
                        (0 op 1) + (1 op 1) + (1 op 0) < 3, "HOTCALL_IS needs a comparison");      \
        HOTCALL_TAKE_(a, x);                                                                       \
        HOTCALL_TAKE_(b, y);                                                                       \
        typedef HOTCALL_DECAY_(1 ? (HOTCALL_T_(a))0 : (HOTCALL_T_(b))0) T;                         \
        HOTCALL_NEEDS_WORD_(T);                                                                    \
        HOTCALL_DEFER_(int, hotcall_compare_(HOTCALL_HERE_, HOTCALL_CONVERT_(a, T),                \
                                             1U * (0 op 1) + 2U * (1 op 1) + 4U * (1 op 0),        \
                                             HOTCALL_CONVERT_(b, T), HOTCALL_CODE_(T)));           \
    }))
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
        HOTCALL_DEFER_(T, hotcall_graph_compute(HOTCALL_HERE_, HOTCALL_VALUE_OF_(a),               \
                                                HOTCALL_OPERATION_(22 op 7), HOTCALL_VALUE_OF_(b), \
                                                HOTCALL_CODE_(T)));                                \
    }))
#define HOTCALL_LOGIC_(x, goes_on, y, result)                                                      \
    (__extension__({                                                                               \
        hotcall_value result = hotcall_begin_logic_(HOTCALL_HERE_, HOTCALL_WORD_(x), goes_on);     \
        hotcall_end_logic_(HOTCALL_HERE_, result, HOTCALL_WORD_(y));                               \
        HOTCALL_DEFER_(int, result);                                                               \
    }))

/* A `break` skips the step that closes the body, and the graph is then refused. */
#define HOTCALL_IF_(condition, pass)                                                               \
    for (int pass = (hotcall_graph_if(HOTCALL_HERE_, HOTCALL_WORD_(condition), HOTCALL_NE,         \
                                      hotcall_value_(0)), 0);                                      \
         pass < 2; (pass++ ? hotcall_graph_end : hotcall_graph_else)(hotcall_graph_))              \
        if (pass == 0)
#define HOTCALL_WHILE_(condition, done)                                                            \
    for (int done = (hotcall_graph_loop(HOTCALL_HERE_),                                            \
                     hotcall_break_unless_(HOTCALL_HERE_, HOTCALL_WORD_(condition)), 0);           \
         !done; done = 1, hotcall_graph_end(hotcall_graph_))
#define HOTCALL_LOOP_(name, opening, done)                                                         \
    for (int done = 0; !done; done = 1)                                                            \
        for (HOTCALL_AUTO_ name = opening; !done;                                                  \
             (void)name, done = 1, hotcall_graph_end(hotcall_graph_))
#define HOTCALL_COUNT_(n, a)                                                                       \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, n);                                                                       \
        HOTCALL_NEEDS_INTEGER_(HOTCALL_T_(a));                                                     \
        HOTCALL_DEFER_(HOTCALL_T_(a),                                                              \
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
