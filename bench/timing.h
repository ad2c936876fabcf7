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

static inline double median(double *rounds)
{
    qsort(rounds, ROUNDS, sizeof *rounds, ascending);
    return rounds[ROUNDS / 2];
}

static inline void time_cases(const struct timed *cases, size_t n)
{
    static double times[MAX_CASES][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < n; i++) {
            times[i][round] = cases[i].run();
        }
    }
    /* A host moves virtual cores about, and two medians may then come from different placings. So
     * each case is also set against the one before it, round by round. */
    for (size_t i = 1; i < n; i++) {
        double ratios[ROUNDS];
        for (size_t round = 0; round < ROUNDS; round++) {
            ratios[round] = times[i][round] / times[i - 1][round];
        }
        printf("%s/%s %.3f\n", cases[i].name, cases[i - 1].name, median(ratios));
    }
    for (size_t i = 0; i < n; i++) {
        printf("%s %.2f\n", cases[i].name, median(times[i]));
    }
}

#endif
