/* Stands in for the config.h that Open vSwitch's configure writes, which describes the host.
 * Every Open vSwitch file includes it first, so this is where the shim goes in. */
#pragma once

#include "posix.h"

#define ATOMIC_ALWAYS_LOCK_FREE_1B 1
#define ATOMIC_ALWAYS_LOCK_FREE_2B 1
#define ATOMIC_ALWAYS_LOCK_FREE_4B 1
#define ATOMIC_ALWAYS_LOCK_FREE_8B 1
#define HAVE_STDATOMIC_H 1
#define HAVE_STRNLEN 1

/* Coverage counters are thread-local, and an ECall may start with thread-local storage reset.
 * Claiming the include guard keeps lib/coverage.h out. */
#define COVERAGE_H 1
#define COVERAGE_DEFINE(counter) struct coverage_counter
#define COVERAGE_INC(counter) ((void)0)

/* Included, but never used, by files that are needed. */
#define SOCKET_UTIL_H 1

/* Intel's libc has a function of this name. */
#define heap_init ovs_heap_init

/* The order of subtables with equal priorities decides ties, megaflow masks and the order of a
 * dump. glibc's qsort keeps that order; Intel's does not. */
#define qsort shim_stable_sort
void shim_stable_sort(void *base, size_t count, size_t size,
                      int (*compare)(const void *, const void *));
