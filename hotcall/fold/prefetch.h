/* A trigger's getters. For each in turn, a trip's `answers` have an array of results and one for
 * each output buffer, with a row for each queued call or each element. */
#ifndef FOLD_PREFETCH_H
#define FOLD_PREFETCH_H

#include "engine.h"

enum { MAX_GETTERS = 32 }; /* packing.py refuses more */

/* Those of a trip's own call, or of all its queued calls with one id. */
struct fetch {
    const struct call *trigger;
    const struct fold_prefetch *prefetch;
    const struct fold_getter *getters;
    size_t n_triggers;
    const void *list;
    size_t width, room; /* of its elements */
    size_t starts[MAX_GETTERS + 1];
};

static inline size_t fetch_rows(const struct fetch *fetch, size_t getter)
{
    return getter < fetch->prefetch->n_once ? fetch->n_triggers : fetch->room;
}

/* A result takes as much, to keep the buffers aligned. */
enum { FETCH_UNIT = 16 };

static inline size_t fetch_stride(const struct fold_operand *buffer)
{
    return ((size_t)buffer->value / FETCH_UNIT + 1) * FETCH_UNIT;
}

/* prefetch.c. If memory is short, a trip goes without getters. */
void prefetch_prepare(const struct fold *fold, struct trip *trip);
const struct fetch *prefetch_of(const struct trip *trip, const struct call *call);
void prefetch_store(struct fold *fold, struct trip *trip, const struct call *trigger, size_t row,
                    uint64_t result);

/* graph.c, without the lock */
void graph_build(struct trip *trip);

#endif
