/* Times several things in turn, round after round, and prints the median of each. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "sgx_urts.h"

enum { ROUNDS = 31, MAX_CASES = 16 };

struct timed {
    const char *name;
    double (*run)(void); /* gives nanoseconds for one operation */
};

static inline double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static inline void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        fprintf(stderr, "the enclave failed with %#x\n", status);
        exit(1);
    }
}

static inline int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static inline void time_cases(const struct timed *cases, size_t n)
{
    static double times[MAX_CASES][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < n; i++) {
            times[i][round] = cases[i].run();
        }
    }
    for (size_t i = 0; i < n; i++) {
        qsort(times[i], ROUNDS, sizeof **times, ascending);
        printf("%s %.2f\n", cases[i].name, times[i][ROUNDS / 2]);
    }
}

#endif
