/* Measures the calls, with the processor's caches warm or cold. */
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "player.h"

enum { LEAST_SWEEP = 8 << 20, MOST_SWEEP = 128 << 20, LINE = 64 };

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t meter_now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* Evicts the enclave's data from the processor's caches by writing to a large array. An enclave's
 * memory cannot be flushed from outside. */
static void sweep_caches(void)
{
    static volatile char *memory;
    long size = 2 * sysconf(_SC_LEVEL3_CACHE_SIZE);
    if (size < LEAST_SWEEP) {
        size = LEAST_SWEEP;
    } else if (size > MOST_SWEEP) {
        size = MOST_SWEEP;
    }
    if (!memory) {
        memory = calloc(1, (size_t)size);
    }
    if (!memory) {
        fail("there is not enough memory to make the caches cold");
    }
    for (long at = 0; at < size; at += LINE) {
        memory[at]++;
    }
}

/* The wall clock is read last here and first in meter_stop(), so that it does not include the time
 * that the other, slower readings take. */
void meter_start(void)
{
    uint64_t figures[N_FIGURES];
    if (image->mode & MODE_COLD) {
        sweep_caches();
    }
    enclaves_count(figures);
    figures[CPU_NANOSECONDS] = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    figures[NANOSECONDS] = meter_now();
    for (size_t i = 0; i < N_FIGURES; i++) {
        image->figures[i] -= figures[i];
    }
}

void meter_stop(void)
{
    uint64_t figures[N_FIGURES] = {[NANOSECONDS] = meter_now()};
    figures[CPU_NANOSECONDS] = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    enclaves_count(figures);
    for (size_t i = 0; i < N_FIGURES; i++) {
        image->figures[i] += figures[i];
    }
}

/* In a cold run, this makes the caches cold again, and leaves the time for that unmeasured. */
void meter_pause(void)
{
    if (image->mode & MODE_COLD) {
        meter_stop();
        meter_start();
    }
}
