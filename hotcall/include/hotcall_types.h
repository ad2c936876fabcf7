/* Private to hotcall_macros.h: how an operand carries its C type, in C and in C++.
 *
 * An operand is either plain, which is an ordinary expression of the program's, or wrapped, which
 * is a hotcall_value inside a type that records the C type it will have when the graph runs. C and
 * C++ each define the same macros, of which these are the main ones:
 *
 *     HOTCALL_WRAP_(T, value)   the hotcall_value as a wrapped operand of type T
 *     HOTCALL_TYPE_(name)       the C type that an operand of either kind stands for
 *     HOTCALL_CODE_(T)          the type code of T: see hotcall_wire.h and hotcall_inline.h
 *     HOTCALL_VALUE_OF_(name)   the hotcall_value of an operand; a plain one becomes a constant
 *     HOTCALL_AS_(T, x)         the hotcall_value of `x` converted to T, or a compile error */
#ifndef CALLFOLD_HOTCALL_TYPES_H
#define CALLFOLD_HOTCALL_TYPES_H

#include "hotcall_inline.h"

/* The type of a void ECall's result, which no parameter or destination accepts. */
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

template <class T> struct hotcall_wrapped {
    hotcall_value value;
};

template <class T> hotcall_wrapped<T> hotcall_wrap(hotcall_value value)
{
    return {value};
}

template <class T> struct hotcall_type_of {
    typedef T type;
};
template <class T> struct hotcall_type_of<hotcall_wrapped<T>> {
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
    template <class U> static hotcall_value of(hotcall_graph *graph, hotcall_wrapped<U> operand)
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
#define HOTCALL_WRAP_(T, value) (hotcall_wrap<T>(value))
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
/* GCC and Clang number the classes of types alike. The integer classes come before pointers. */
#define HOTCALL_POINTER_CLASS_ 5
#define HOTCALL_REAL_CLASS_ 8
#define HOTCALL_UNION_CLASS_ 13
#define HOTCALL_CLASS_(T) __builtin_classify_type(HOTCALL_AN_(T))
#define HOTCALL_IS_WORD_(T) (HOTCALL_CLASS_(T) <= HOTCALL_POINTER_CLASS_ && sizeof(T) <= 8)
#define HOTCALL_IS_POINTER_(T) (HOTCALL_CLASS_(T) == HOTCALL_POINTER_CLASS_)
#define HOTCALL_CODE_(T)                                                                           \
    HOTCALL_ENCODE_(sizeof(T),                                                                     \
                    _Generic(HOTCALL_AN_(T), char: (char)-1 < 0, signed char: 1, short: 1, int: 1, \
                             long: 1, long long: 1, default: 0),                                   \
                    HOTCALL_SAME_(T, _Bool), HOTCALL_CLASS_(T) > HOTCALL_POINTER_CLASS_)

/* In C, a wrapped operand is a union of one byte, and is recognised by that shape. Its member
 * `type` takes no space, and only records T. */
#define HOTCALL_WRAPPER_(T)                                                                        \
    union __attribute__((packed)) { hotcall_value value; __typeof__(T) *type[0]; }
typedef HOTCALL_WRAPPER_(char) hotcall_wrapper_;
#define HOTCALL_WRAP_(T, value) ((HOTCALL_WRAPPER_(T)){value})
#define HOTCALL_IS_WRAPPED_(A) (HOTCALL_CLASS_(A) == HOTCALL_UNION_CLASS_ && sizeof(A) == 1)
/* Gives `x` if it is wrapped, or else a dummy wrapper. Even the branch that __builtin_choose_expr
 * does not choose must compile, and a plain operand has no `value` or `type`. */
#define HOTCALL_IF_WRAPPED_(A, x)                                                                  \
    __builtin_choose_expr(HOTCALL_IS_WRAPPED_(A), x, (hotcall_wrapper_){{0}})
#define HOTCALL_TYPE_(name)                                                                        \
    __typeof__(__builtin_choose_expr(HOTCALL_IS_WRAPPED_(__typeof__(name)),                        \
                                     *HOTCALL_IF_WRAPPED_(__typeof__(name), name).type[0], name))

#define HOTCALL_VALUE_OF_(a)                                                                       \
    __builtin_choose_expr(HOTCALL_IS_WRAPPED_(__typeof__(a)),                                      \
                          HOTCALL_IF_WRAPPED_(__typeof__(a), a).value,                             \
                          hotcall_literal_(HOTCALL_HERE_, &a, sizeof a, HOTCALL_CODE_OF_(a)))

#define HOTCALL_POINTEE_(T)                                                                        \
    __typeof__(*__builtin_choose_expr(HOTCALL_IS_POINTER_(T), HOTCALL_AN_(T), (char *)0))
/* Whether a `From *` may be passed as a `To *`: the types match or one is void, and no const is
 * lost. */
#define HOTCALL_POINTS_ALIKE_(From, To)                                                            \
    ((HOTCALL_SAME_(From, To) || HOTCALL_SAME_(From, void) || HOTCALL_SAME_(To, void)) &&          \
     HOTCALL_SAME_(From *, const From *) <= HOTCALL_SAME_(To *, const To *))

/* Conversions that C would only warn of are errors here. A pointer converts only to a matching
 * pointer or to _Bool, and only a pointer converts to a pointer. Plain numbers convert freely. A
 * wrapped number converts only between integer types, since a graph has no floating-point
 * arithmetic. */
#define HOTCALL_AS_(T, x) HOTCALL_AS_FRESH_(T, x, HOTCALL_FRESH_)
#define HOTCALL_AS_FRESH_(T, x, a) HOTCALL_AS_NAMED_(T, x, a)
#define HOTCALL_AS_NAMED_(T, x, a)                                                                 \
    (__extension__({                                                                               \
        HOTCALL_TAKE_(a, x);                                                                       \
        typedef HOTCALL_POINTEE_(a##_type) a##_From;                                               \
        typedef HOTCALL_POINTEE_(T) a##_To;                                                        \
        enum { a##_wrapped = HOTCALL_IS_WRAPPED_(__typeof__(a)),                                   \
               a##_from = HOTCALL_CLASS_(a##_type), a##_to = HOTCALL_CLASS_(T),                    \
               a##_last_class = a##_wrapped ? HOTCALL_POINTER_CLASS_ - 1 : HOTCALL_REAL_CLASS_,    \
               a##_are_numbers = a##_from <= a##_last_class && a##_to <= a##_last_class };         \
        _Static_assert(a##_from == HOTCALL_POINTER_CLASS_ && a##_to == HOTCALL_POINTER_CLASS_      \
                           ? HOTCALL_POINTS_ALIKE_(a##_From, a##_To)                               \
                       : a##_from == HOTCALL_POINTER_CLASS_ || a##_to == HOTCALL_POINTER_CLASS_    \
                           ? HOTCALL_SAME_(T, _Bool)                                               \
                           : HOTCALL_SAME_(a##_type, T) || a##_are_numbers,                        \
                       HOTCALL_MISMATCH_);                                                         \
        T a##_plain = (T)__builtin_choose_expr(a##_wrapped, (a##_type){0}, a);                     \
        a##_wrapped ? hotcall_convert_(HOTCALL_HERE_,                                              \
                                       HOTCALL_IF_WRAPPED_(__typeof__(a), a).value,                \
                                       HOTCALL_CODE_OF_(a), HOTCALL_CODE_(T))                      \
                    : hotcall_literal_(hotcall_graph_, &a##_plain, sizeof(T), HOTCALL_CODE_(T));   \
    }))
#endif

/* Evaluates the operand `x` into a new variable `a`. HOTCALL_T_(a) then names the C type that it
 * stands for, and HOTCALL_CODE_OF_(a) that type's code. */
#define HOTCALL_TAKE_(a, x)                                                                        \
    HOTCALL_AUTO_ a = ((void)0, (x));                                                              \
    typedef HOTCALL_TYPE_(a) HOTCALL_T_(a);                                                        \
    enum { HOTCALL_JOIN_(a, _code) = HOTCALL_CODE_(HOTCALL_T_(a)) }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

#endif
