/* Comes before each file that is analysed. libclang does not say which atomic builtin an
 * expression is, so each becomes plain C with the same reads and writes. */
#pragma once
#pragma clang system_header

#ifdef __cplusplus
extern "C" {
#endif
long __callfold_step(const volatile void *counter, long by);
long __callfold_any(int, ...);
void *__callfold_next_argument(void);
void __callfold_poll(void);
#ifdef __cplusplus
}
#endif

/* The sum drops _Atomic and const from the type. */
#define __CF_VALUE(p) __typeof__(*(p) + 0)
#define __CF_LOAD(p) (__callfold_poll(), *(p))
#define __CF_SWAP(p, v) ({ __typeof__(&*(p)) __cf_p = (p); __CF_VALUE(p) __cf_old = __CF_LOAD(__cf_p); *__cf_p = (v); __cf_old; })
#define __CF_CHANGE(p, v) ((__CF_VALUE(p))__callfold_any(0, __CF_SWAP(p, (__CF_VALUE(p))__callfold_any(0, v))))
#define __CF_ADD(p, v) ((__CF_VALUE(p))__callfold_step(p, (long)(v)))
#define __CF_COMPARE(p, expected, v) (*(expected) = __CF_SWAP(p, v), __callfold_any(0) != 0)

#define __builtin_va_arg(list, type) (*(__typeof__(type) *)__callfold_next_argument())

#define __atomic_load_n(p, order) __CF_LOAD(p)
#define __atomic_load(p, to, order) ((void)(*(to) = __CF_LOAD(p)))
#define __atomic_store_n(p, v, order) ((void)(*(p) = (v)))
#define __atomic_store(p, from, order) ((void)(*(p) = *(from)))
#define __atomic_exchange_n(p, v, order) __CF_SWAP(p, v)
#define __atomic_exchange(p, from, to, order) ((void)(*(to) = __CF_SWAP(p, *(from))))
#define __atomic_compare_exchange_n(p, expected, v, ...) __CF_COMPARE(p, expected, v)
#define __atomic_compare_exchange(p, expected, from, ...) __CF_COMPARE(p, expected, *(from))
#define __atomic_test_and_set(p, order) __CF_CHANGE((char *)(p), 1)
#define __atomic_clear(p, order) ((void)(*(char *)(p) = 0))
#define __c11_atomic_init(p, v) ((void)(*(p) = (v)))
#define __c11_atomic_load(p, order) __CF_LOAD(p)
#define __c11_atomic_store(p, v, order) ((void)(*(p) = (v)))
#define __c11_atomic_exchange(p, v, order) __CF_SWAP(p, v)
#define __c11_atomic_compare_exchange_strong(p, expected, v, ...) __CF_COMPARE(p, expected, v)
#define __c11_atomic_compare_exchange_weak(p, expected, v, ...) __CF_COMPARE(p, expected, v)
#define __sync_lock_test_and_set(p, v) __CF_SWAP(p, v)
#define __sync_lock_release(p) ((void)(*(p) = 0))
#define __sync_val_compare_and_swap(p, old, v) ((void)(old), __CF_SWAP(p, v))
#define __sync_bool_compare_and_swap(p, old, v) ((old) == __CF_SWAP(p, v))

#define __atomic_fetch_add(p, v, order) __CF_ADD(p, v)
#define __atomic_add_fetch(p, v, order) __CF_ADD(p, v)
#define __c11_atomic_fetch_add(p, v, order) __CF_ADD(p, v)
#define __sync_fetch_and_add(p, v) __CF_ADD(p, v)
#define __sync_add_and_fetch(p, v) __CF_ADD(p, v)

#define __atomic_fetch_sub(p, v, order) __CF_ADD(p, -(long)(v))
#define __atomic_sub_fetch(p, v, order) __CF_ADD(p, -(long)(v))
#define __c11_atomic_fetch_sub(p, v, order) __CF_ADD(p, -(long)(v))
#define __sync_fetch_and_sub(p, v) __CF_ADD(p, -(long)(v))
#define __sync_sub_and_fetch(p, v) __CF_ADD(p, -(long)(v))

#define __atomic_fetch_and(p, v, order) __CF_CHANGE(p, v)
#define __atomic_and_fetch(p, v, order) __CF_CHANGE(p, v)
#define __c11_atomic_fetch_and(p, v, order) __CF_CHANGE(p, v)
#define __sync_fetch_and_and(p, v) __CF_CHANGE(p, v)
#define __sync_and_and_fetch(p, v) __CF_CHANGE(p, v)

#define __atomic_fetch_or(p, v, order) __CF_CHANGE(p, v)
#define __atomic_or_fetch(p, v, order) __CF_CHANGE(p, v)
#define __c11_atomic_fetch_or(p, v, order) __CF_CHANGE(p, v)
#define __sync_fetch_and_or(p, v) __CF_CHANGE(p, v)
#define __sync_or_and_fetch(p, v) __CF_CHANGE(p, v)

#define __atomic_fetch_xor(p, v, order) __CF_CHANGE(p, v)
#define __atomic_xor_fetch(p, v, order) __CF_CHANGE(p, v)
#define __c11_atomic_fetch_xor(p, v, order) __CF_CHANGE(p, v)
#define __sync_fetch_and_xor(p, v) __CF_CHANGE(p, v)
#define __sync_xor_and_fetch(p, v) __CF_CHANGE(p, v)
