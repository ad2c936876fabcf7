#ifndef HOTCALL_PAUSE_H
#define HOTCALL_PAUSE_H

#include <stdatomic.h>
#include <stdint.h>

/* Returns the time on the monotonic clock, in nanoseconds. */
uint64_t hotcall_now(void);

/* Gives up the core, for one round of a waiting loop. `*times` counts the calls and must start at
 * 0: the first calls yield, and later ones sleep. It preserves errno, and is no cancellation
 * point. */
void hotcall_pause(unsigned *times);

/* Sleeps while `*word` is `value`, for at most `ns`, which must be under a second. An `ns` of 0
 * sets no limit. */
void hotcall_sleep_on(atomic_int *word, int value, uint64_t ns);
/* Wakes one thread that sleeps on `word`. */
void hotcall_wake_on(atomic_int *word);

#endif
