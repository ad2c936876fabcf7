/* The gate's lock. It costs one locked instruction where a mutex costs two, and it counts its
 * turns, so that a reader can do without it: what it read holds if no turn began meanwhile. */
#ifndef HOTCALL_LOCK_H
#define HOTCALL_LOCK_H

#include "../common/words.h"
#include "../untrusted/pause.h"

struct lock {
    uint64_t turn; /* odd while it is held */
};

/* While this thread holds or wants such a lock, its signal handlers must take none. */
extern __thread volatile bool hotcall_is_locking;

/* For whatever such a reader reads. Both are plain moves. */
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define WRITE_ONCE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

INLINE bool try_to_lock(struct lock *lock)
{
    return !(__atomic_fetch_or(&lock->turn, 1, __ATOMIC_ACQUIRE) & 1);
}

/* Nobody enters the enclave or sleeps with the lock, so it is soon free. */
static __attribute__((noinline, cold, unused)) void wait_for_lock(struct lock *lock)
{
    enum { SPINS = 64 };
    for (unsigned spins = 0, times = 0; load(&lock->turn) & 1 || !try_to_lock(lock);) {
        if (spins++ < SPINS) {
            __builtin_ia32_pause();
        } else {
            hotcall_pause(&times);
        }
    }
}

INLINE void lock(struct lock *lock)
{
    hotcall_is_locking = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (!try_to_lock(lock)) {
        wait_for_lock(lock);
    }
}

INLINE void unlock(struct lock *lock)
{
    WRITE_ONCE(lock->turn, load(&lock->turn) + 1);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    hotcall_is_locking = false;
}

#endif
