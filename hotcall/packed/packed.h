/* The engine's front end for `callfold run` and `callfold replay`. It reads a plan that packing.py
 * has laid out as 64-bit words, so these structs must match that file. */
#ifndef PACKED_H
#define PACKED_H

#include "../engine/engine.h"

/* An array of `n` items that starts `offset` bytes after this struct. A packed plan holds no
 * pointers, so it can be mapped at any address. */
struct packed_span {
    int64_t offset;
    uint64_t n;
};

static inline const void *packed_items(const struct packed_span *span)
{
    return (const char *)span + span->offset;
}

struct packed_plan {
    uint64_t n_ecalls;
    struct packed_span rules; /* a PREFETCH rule has an index into `prefetches` as its function */
    struct packed_span prefetches;
};

/* Returns a setup that states the plan's rules. The caller must still fill in how to reach the
 * enclave and where to count. */
struct engine_setup packed_setup(const struct packed_plan *plan);

#endif
