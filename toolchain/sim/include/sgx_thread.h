/* Mutexes and condition variables whose waiters sleep outside the enclave. An enclave that uses
 * them must import sgx_tstdc.edl. */
#ifndef CALLFOLD_SGX_THREAD_H
#define CALLFOLD_SGX_THREAD_H

#include <stddef.h>
#include <stdint.h>

#include "sgx_spinlock.h"

typedef uintptr_t sgx_thread_t;
#define SGX_THREAD_T_NULL ((sgx_thread_t)0)

struct sim_waiter;

typedef struct {
    sgx_spinlock_t lock;
    int recursive;
    size_t depth;
    sgx_thread_t owner;
    struct sim_waiter *waiters;
} sgx_thread_mutex_t;

typedef struct {
    sgx_spinlock_t lock;
    struct sim_waiter *waiters;
} sgx_thread_cond_t;

typedef struct {
    char unused;
} sgx_thread_mutexattr_t, sgx_thread_condattr_t;

// clang-format off
#define SGX_THREAD_NONRECURSIVE_MUTEX_INITIALIZER {0, 0, 0, 0, NULL}
#define SGX_THREAD_RECURSIVE_MUTEX_INITIALIZER {0, 1, 0, 0, NULL}
#define SGX_THREAD_MUTEX_INITIALIZER SGX_THREAD_NONRECURSIVE_MUTEX_INITIALIZER
#define SGX_THREAD_COND_INITIALIZER {0, NULL}
// clang-format on

#ifdef __cplusplus
extern "C" {
#endif

sgx_thread_t sgx_thread_self(void);
int sgx_thread_equal(sgx_thread_t a, sgx_thread_t b);

int sgx_thread_mutex_init(sgx_thread_mutex_t *mutex, const sgx_thread_mutexattr_t *unused);
int sgx_thread_mutex_destroy(sgx_thread_mutex_t *mutex);
int sgx_thread_mutex_lock(sgx_thread_mutex_t *mutex);
int sgx_thread_mutex_trylock(sgx_thread_mutex_t *mutex);
int sgx_thread_mutex_unlock(sgx_thread_mutex_t *mutex);

int sgx_thread_cond_init(sgx_thread_cond_t *cond, const sgx_thread_condattr_t *unused);
int sgx_thread_cond_destroy(sgx_thread_cond_t *cond);
int sgx_thread_cond_wait(sgx_thread_cond_t *cond, sgx_thread_mutex_t *mutex);
int sgx_thread_cond_signal(sgx_thread_cond_t *cond);
int sgx_thread_cond_broadcast(sgx_thread_cond_t *cond);

#ifdef __cplusplus
}
#endif

#endif
