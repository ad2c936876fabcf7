/* Counts the switch's calls into the enclave, on all threads. */
#ifndef CROSSINGS_H
#define CROSSINGS_H

#include <stdint.h>

struct traffic {
    uint64_t transitions;
    uint64_t crossings; /* Those of them that were no hot call. */
};

/* Declares a function as the linker's --wrap names it, and what its callers get instead. */
#define WRAPS(function) __typeof__(function) __real_##function, __wrap_##function

struct traffic crossings_traffic(void);
/* Makes the calls that a patched switch has deferred. */
void crossings_flush(void);
/* Returns the runtime that makes the switch's hot calls, or NULL. */
struct hotcall *crossings_runtime(void);

/* If the switch has this function, a worker calls it before it first enters the enclave. */
void crossings_worker_begins(void) __attribute__((weak));

#endif
