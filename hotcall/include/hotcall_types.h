/* Private to hotcall_macros.h: how an operand carries its C type, in C and in C++.
 *
 * An operand is plain, an expression of the program's, or deferred: a graph's value, wrapped with
 * the type that it will have. Each language defines the same few macros over both. */
#ifndef HOTCALL_TYPES_H
#define HOTCALL_TYPES_H

#include "hotcall_graph.h"

/* A type's code is as in hotcall_wire.h, with these. An opaque type is no integer or pointer, and
 * a wide one stands in a value by its address. */
enum { HOTCALL_BOOL_ = 0x2000, HOTCALL_OPAQUE_ = 0x4000, HOTCALL_WIDE_ = 0x8000 };

struct hotcall_void {
    char nothing;
};

// clang-format off
#define HOTCALL_JOIN_(a, b) a##b
#define HOTCALL_NAME_(number) HOTCALL_JOIN_(hotcall_local_, number)
#define HOTCALL_FRESH_ HOTCALL_NAME_(__COUNTER__)
#define HOTCALL_ENCODE_(size, is_signed, is_bool, is_opaque)                                       \
    (((size) > 8 ? (unsigned)HOTCALL_WIDE_ : (unsigned)(size)) |                                   \
     ((is_signed) ? (unsigned)HOTCALL_SIGNED : 0U) | ((is_bool) ? (unsigned)HOTCALL_BOOL_ : 0U) |  \
     ((is_opaque) ? (unsigned)HOTCALL_OPAQUE_ : 0U))
#define HOTCALL_MISMATCH_ "this operand's type does not suit its parameter or destination"

#ifdef __cplusplus
extern "C" {
#endif
hotcall_value hotcall_literal_(struct hotcall_graph *graph, const void *bytes, size_t size,
                               unsigned code);
hotcall_value hotcall_convert_(struct hotcall_graph *graph, hotcall_value value, unsigned from,
                               unsigned to);
#ifdef __cplusplus
}

extern "C++" {
#include <type_traits>

template <class T> struct hotcall_deferred {
    hotcall_value value;
};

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
#define HOTCALL_IS_POINTER_(T) (std::is_pointer<T>::value)
#define HOTCALL_IS_WRITABLE_(x) (std::is_assignable<decltype((x)), HOTCALL_DECAY_(x)>::value)
#define HOTCALL_CODE_(T) (hotcall_code<typename std::remove_cv<T>::type>::value)
#define HOTCALL_DEFER_(T, value) (hotcall_deferred<T>{value})
#define HOTCALL_TYPE_(name) typename hotcall_type_of<HOTCALL_DECAY_(name)>::type
#define HOTCALL_AS_(T, x) (hotcall_as<typename std::remove_cv<T>::type>::of(HOTCALL_HERE_, x))

#else

#define HOTCALL_ASSERT_ _Static_assert
#define HOTCALL_AUTO_ __auto_type
#define HOTCALL_DECAY_(x) __typeof__(((void)0, (x)))
#define HOTCALL_SAME_(A, B) __builtin_types_compatible_p(A, B)
#define HOTCALL_IS_ARRAY_(x) (!HOTCALL_SAME_(__typeof__(x), HOTCALL_DECAY_(x)))
#define HOTCALL_IS_WRITABLE_(x) HOTCALL_SAME_(__typeof__(&(x)), HOTCALL_DECAY_(x) *)
#define HOTCALL_AN_(T) (*(__typeof__(T) *)0)
/* The compilers' classes: integers are below 5, which is a pointer, and 13 is a union. */
#define HOTCALL_CLASS_(T) __builtin_classify_type(HOTCALL_AN_(T))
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

#define HOTCALL_POINTEE_(T)                                                                        \
    __typeof__(*__builtin_choose_expr(HOTCALL_IS_POINTER_(T), HOTCALL_AN_(T), (char *)0))
/* What C only warns of is an error here, as is a deferred conversion that would change the bits. */
#define HOTCALL_SUITS_(U, T, is_deferred)                                                          \
    (HOTCALL_IS_POINTER_(T)                                                                        \
         ? HOTCALL_IS_POINTER_(U) && (HOTCALL_SAME_(HOTCALL_POINTEE_(U), HOTCALL_POINTEE_(T)) ||   \
                                      HOTCALL_SAME_(HOTCALL_POINTEE_(U), void) ||                  \
                                      HOTCALL_SAME_(HOTCALL_POINTEE_(T), void))                    \
     : HOTCALL_IS_POINTER_(U)                                                                      \
         ? HOTCALL_SAME_(T, _Bool)                                                                 \
         : HOTCALL_SAME_(U, T) || !(is_deferred) ||                                                \
               (HOTCALL_CLASS_(U) < 5 && HOTCALL_CLASS_(T) < 5))

#define HOTCALL_AS_(T, x)                                                                          \
    HOTCALL_AS_NAMED_(T, x, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_, HOTCALL_FRESH_)
#define HOTCALL_AS_NAMED_(To, x, T, A, U, plain)                                                   \
    (__extension__({                                                                               \
        typedef To T;                                                                              \
        typedef HOTCALL_DECAY_(x) A;                                                               \
        typedef HOTCALL_TYPE_(HOTCALL_AN_(A)) U;                                                   \
        _Static_assert(HOTCALL_SUITS_(U, T, HOTCALL_IS_DEFERRED_(A)), HOTCALL_MISMATCH_);          \
        T plain = __builtin_choose_expr(HOTCALL_IS_DEFERRED_(A), (U){0}, x);                       \
        __builtin_choose_expr(                                                                     \
            HOTCALL_IS_DEFERRED_(A),                                                               \
            hotcall_convert_(HOTCALL_HERE_, HOTCALL_IF_DEFERRED_(A, x).value, HOTCALL_CODE_(U),    \
                             HOTCALL_CODE_(T)),                                                    \
            hotcall_literal_(HOTCALL_HERE_, &plain, sizeof(T), HOTCALL_CODE_(T)));                 \
    }))
#endif
// clang-format on

#endif
