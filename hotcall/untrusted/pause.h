#ifndef HOTCALL_PAUSE_H
#define HOTCALL_PAUSE_H

#include <stdint.h>

/* Returns the time on the monotonic clock, in nanoseconds. */
uint64_t hotcall_now(void);

/* Gives up the core, for one round of a waiting loop. `*times` counts the calls and must start at
 * 0: the first calls yield, and later ones sleep. It preserves errno, and is no cancellation
 * point. */
void hotcall_pause(unsigned *times);

#endif
