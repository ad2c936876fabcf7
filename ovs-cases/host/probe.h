/* What the parts of the study's probe share. */
#ifndef PROBE_H
#define PROBE_H

#include <stdbool.h>
#include <stdint.h>

#include "crossings.h"

uint64_t probe_wall_ns(void);
/* The time that the threads have run which the last probe_find_threads() found. */
uint64_t probe_cpu_ns(void);
void probe_find_threads(void);

/* Keeps this thread, and those that it starts, on the switch's core or on the worker's. */
void probe_pin(bool worker);

/* probe-enclave.c has these. The baseline is linked without it, and they are then null. */
struct traffic probe_traffic(void) __attribute__((weak));
void probe_wake_worker(void) __attribute__((weak));
void probe_make_empty_trips(unsigned int count) __attribute__((weak));
void probe_flush(void) __attribute__((weak));

#endif
