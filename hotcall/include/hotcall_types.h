/* Private to hotcall_macros.h: how an operand carries its C type, in C and in C++.
 *
 * An operand is plain, an expression of the program's, or deferred: a graph's value, wrapped with
 * the type that it will have. Each language defines the same few macros over both. */
#ifndef HOTCALL_TYPES_H
#define HOTCALL_TYPES_H

#include "hotcall_inline.h"

struct hotcall_void {
    char nothing;
};

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): they take names, types and operators
#define HOTCALL_JOIN_(a, b) a##b
#define HOTCALL_NAME_(number) HOTCALL_JOIN_(hotcall_local_, number)
#define HOTCALL_T_(name) HOTCALL_JOIN_(name, _type)
#define HOTCALL_CODE_OF_(name) ((unsigned)HOTCALL_JOIN_(name, _code))
#define HOTCALL_FRESH_ HOTCALL_NAME_(__COUNTER__)
#define HOTCALL_ENCODE_(size, is_signed, is_bool, is_opaque)                                       \
    (((size) > 8 ? (unsigned)HOTCALL_WIDE_ : (unsigned)(size)) |                                   \
     ((is_signed) ? (unsigned)HOTCALL_SIGNED : 0U) | ((is_bool) ? (unsigned)HOTCALL_BOOL_ : 0U) |  \
     ((is_opaque) ? (unsigned)HOTCALL_OPAQUE_ : 0U))
#define HOTCALL_MISMATCH_ "this operand's type does not suit its parameter or destination"

#ifdef __cplusplus
extern "C++" {
#include <type_traits>

template <class T> struct hotcall_deferred {
    hotcall_value value;
};

template <class T> hotcall_deferred<T> hotcall_defer(hotcall_value value)
{
    return {value};
}

template <class T> struct hotcall_type_of {
    typedef T type;
};
template <class T> struct hotcall_type_of<hotcall_deferred<T>> {
    typedef T type;
};

template <class T, bool = std::is_enum<T>::value> struct hotcall_code {
    static constexpr unsigned value = HOTCALL_ENCODE_(
        sizeof(T), std::is_integral<T>::value && std::is_signed<T>::value,
        (std::is_same<T, bool>::value),
        !std::is_scalar<T>::value || std::is_floating_point<T>::value);
};
template <class T> struct hotcall_code<T, true>
    : hotcall_code<typename std::underlying_type<T>::type> {};

template <class T> struct hotcall_as {
    static hotcall_value of(hotcall_graph *graph, T plain)
    {
        return hotcall_literal_(graph, &plain, sizeof(T), hotcall_code<T>::value);
    }
    template <class U> static hotcall_value of(hotcall_graph *graph, hotcall_deferred<U> operand)
    {
        constexpr unsigned from = hotcall_code<U>::value, to = hotcall_code<T>::value;
        static_assert((from | to) & HOTCALL_OPAQUE_ ? std::is_same<U, T>::value
                                                    : std::is_convertible<U, T>::value,
                      HOTCALL_MISMATCH_);
        return hotcall_convert_(graph, operand.value, from, to);
    }
};
}

#define HOTCALL_ASSERT_ static_assert
#define HOTCALL_AUTO_ auto
#define HOTCALL_DECAY_(x) typename std::decay<decltype(x)>::type
#define HOTCALL_IS_ARRAY_(x) (std::is_array<__typeof__(x)>::value)
#define HOTCALL_IS_WORD_(T) (hotcall_code<T>::value < (unsigned)HOTCALL_OPAQUE_)
#define HOTCALL_IS_POINTER_(T) (std::is_pointer<T>::value)
#define HOTCALL_IS_WRITABLE_(x) (std::is_assignable<decltype((x)), HOTCALL_DECAY_(x)>::value)
#define HOTCALL_CODE_(T) (hotcall_code<typename std::remove_cv<T>::type>::value)
#define HOTCALL_DEFER_(T, value) (hotcall_defer<T>(value))
#define HOTCALL_TYPE_(name) typename hotcall_type_of<HOTCALL_DECAY_(name)>::type
#define HOTCALL_AS_(T, x) (hotcall_as<typename std::remove_cv<T>::type>::of(HOTCALL_HERE_, x))
#define HOTCALL_VALUE_OF_(a) HOTCALL_AS_(HOTCALL_T_(a), a)

#else

#define HOTCALL_ASSERT_ _Static_assert
#define HOTCALL_AUTO_ __auto_type
#define HOTCALL_DECAY_(x) __typeof__(((void)0, (x)))
#define HOTCALL_SAME_(A, B) __builtin_types_compatible_p(A, B)
#define HOTCALL_IS_ARRAY_(x) (!HOTCALL_SAME_(__typeof__(x), HOTCALL_DECAY_(x)))
#define HOTCALL_IS_WRITABLE_(x) HOTCALL_SAME_(__typeof__(&(x)), HOTCALL_DECAY_(x) *)
#define HOTCALL_AN_(T) (*(__typeof__(T) *)0)
/* The compilers' classes: integers are below 5, which is a pointer; 8 is real, 13 a union. */
#define HOTCALL_CLASS_(T) __builtin_classify_type(HOTCALL_AN_(T))
#define HOTCALL_IS_WORD_(T) (HOTCALL_CLASS_(T) <= 5 && sizeof(T) <= 8)
#define HOTCALL_IS_POINTER_(T) (HOTCALL_CLASS_(T) == 5)
#define HOTCALL_CODE_(T)                                                                           \
    HOTCALL_ENCODE_(sizeof(T),                                                                     \
                    _Generic(HOTCALL_AN_(T), char: (char)-1 < 0, signed char: 1, short: 1, int: 1, \
                             long: 1, long long: 1, default: 0),                                   \
                    HOTCALL_SAME_(T, _Bool), HOTCALL_CLASS_(T) > 5)

/* A deferred operand is known by its shape, a union of one byte. */
#define HOTCALL_WRAPPER_(T)                                                                        \
    union __attribute__((packed)) { hotcall_value value; __typeof__(T) *type[0]; }
typedef HOTCALL_WRAPPER_(char) hotcall_wrapper_;
#define HOTCALL_DEFER_(T, value) ((HOTCALL_WRAPPER_(T)){value})
#define HOTCALL_IS_DEFERRED_(A) (HOTCALL_CLASS_(A) == 13 && sizeof(A) == 1)
#define HOTCALL_IF_DEFERRED_(A, x)                                                                 \
    __builtin_choose_expr(HOTCALL_IS_DEFERRED_(A), x, (hotcall_wrapper_){{0}})
#define HOTCALL_TYPE_(name)                                                                        \
    __typeof__(__builtin_choose_expr(HOTCALL_IS_DEFERRED_(__typeof__(name)),                       \
                                     *HOTCALL_IF_DEFERRED_(__typeof__(name), name).type[0], name))

#define HOTCALL_VALUE_OF_(a)                                                                       \
    __builtin_choose_expr(HOTCALL_IS_DEFERRED_(__typeof__(a)),                                     \
                          HOTCALL_IF_DEFERRED_(__typeof__(a), a).value,                            \
                          hotcall_literal_(HOTCALL_HERE_, &a, sizeof a, HOTCALL_CODE_OF_(a)))

#define HOTCALL_POINTEE_(T)                                                                        \
    __typeof__(*__builtin_choose_expr(HOTCALL_IS_POINTER_(T), HOTCALL_AN_(T), (char *)0))
#define HOTCALL_POINTS_ALIKE_(From, To)                                                            \
    ((HOTCALL_SAME_(From, To) || HOTCALL_SAME_(From, void) || HOTCALL_SAME_(To, void)) &&          \
     HOTCALL_SAME_(From *, const From *) <= HOTCALL_SAME_(To *, const To *))

/* What C only warns of is an error here, as is a deferred conversion that would change the bits. */
#define HOTCALL_AS_(T, x) HOTCALL_AS_FRESH_(T, x, HOTCALL_FRESH_)
#define HOTCALL_AS_FRESH_(T, x, a) HOTCALL_AS_NAMED_(T, x, a)
#define HOTCALL_AS_NAMED_(T, x, a)                                                                 \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, x);                                                                       \
        typedef HOTCALL_POINTEE_(a##_type) a##_From;                                               \
        typedef HOTCALL_POINTEE_(T) a##_To;                                                        \
        enum { a##_deferred = HOTCALL_IS_DEFERRED_(__typeof__(a)),                                 \
               a##_from = HOTCALL_CLASS_(a##_type), a##_to = HOTCALL_CLASS_(T) };                  \
        _Static_assert(a##_to == 5     ? a##_from == 5 && HOTCALL_POINTS_ALIKE_(a##_From, a##_To)  \
                       : a##_from == 5 ? HOTCALL_SAME_(T, _Bool)                                   \
                                       : HOTCALL_SAME_(a##_type, T) ||                             \
                                             (a##_from < (a##_deferred ? 5 : 9) &&                 \
                                              a##_to < (a##_deferred ? 5 : 9)),                    \
                       HOTCALL_MISMATCH_);                                                         \
        T a##_plain = (T)__builtin_choose_expr(a##_deferred, (a##_type){0}, a);                    \
        a##_deferred ? hotcall_convert_(HOTCALL_HERE_,                                             \
                                        HOTCALL_IF_DEFERRED_(__typeof__(a), a).value,              \
                                        HOTCALL_CODE_OF_(a), HOTCALL_CODE_(T))                     \
                     : hotcall_literal_(hotcall_graph_, &a##_plain, sizeof(T), HOTCALL_CODE_(T));  \
    }))
#endif

/* Names an operand `a`, with its type and that type's code. */
#define HOTCALL_TAKE_(a, x)                                                                        \
    HOTCALL_AUTO_ a = ((void)0, (x));                                                              \
    typedef HOTCALL_TYPE_(a) HOTCALL_T_(a);                                                        \
    enum { HOTCALL_JOIN_(a, _code) = HOTCALL_CODE_(HOTCALL_T_(a)) }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif
