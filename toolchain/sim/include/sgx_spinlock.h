#ifndef CALLFOLD_SGX_SPINLOCK_H
#define CALLFOLD_SGX_SPINLOCK_H

#include <stdint.h>

typedef volatile uint32_t sgx_spinlock_t;
#define SGX_SPINLOCK_INITIALIZER 0

#ifdef __cplusplus
extern "C" {
#endif

uint32_t sgx_spin_lock(sgx_spinlock_t *lock);
uint32_t sgx_spin_unlock(sgx_spinlock_t *lock);

#ifdef __cplusplus
}
#endif

#endif
