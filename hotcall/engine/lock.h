/* An engine's lock. It is a spin lock that costs one locked instruction where a mutex costs two. It
 * records its holder, so that a signal handler does not wait for ever for the thread that it
 * interrupted. */
#ifndef ENGINE_LOCK_H
#define ENGINE_LOCK_H

#include "../common/words.h"
#include "../untrusted/pause.h"
#include "host_thread.h"

struct lock {
    const void *holder;
};

INLINE bool try_to_lock(struct lock *lock)
{
    const void *nobody = NULL;
    return __atomic_compare_exchange_n(&lock->holder, &nobody, host_thread(), false,
                                       __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Spins at first, and then yields the core. The wait is short, because no thread enters the enclave
 * or sleeps while it holds the lock. It is not marked as cold, since gcc then takes all the code
 * after a lock() for cold too. */
static __attribute__((noinline, unused)) bool wait_for_lock(struct lock *lock)
{
    enum { SPINS = 64 };
    for (unsigned spins = 0, times = 0;;) {
        const void *holder = __atomic_load_n(&lock->holder, __ATOMIC_RELAXED);
        if (holder == host_thread()) {
            return false;
        }
        if (!holder && try_to_lock(lock)) {
            return true;
        }
        if (spins++ < SPINS) {
            __builtin_ia32_pause();
        } else {
            hotcall_pause(&times);
        }
    }
}

/* Takes the lock. Returns false if this thread holds it already, which happens only when a signal
 * handler has interrupted the engine. */
INLINE bool lock(struct lock *lock)
{
    return __builtin_expect(try_to_lock(lock), true) || wait_for_lock(lock);
}

INLINE void unlock(struct lock *lock)
{
    __atomic_store_n(&lock->holder, NULL, __ATOMIC_RELEASE);
}

#endif
