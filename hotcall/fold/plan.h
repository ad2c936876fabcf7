/* A plan as packing.py lays it out, and what is counted while it is applied. */
#ifndef FOLD_PLAN_H
#define FOLD_PLAN_H

#include <stdint.h>

/* An array, at an offset from the plan's start. */
struct fold_span {
    uint64_t at, n;
};
#define FOLD_ITEMS(plan, span) ((const void *)((const char *)(plan) + (span).at))

/* A column names one number of a call: its result, or 1 + the index of a parameter. */
enum { FOLD_RESULT = 0 };

struct fold_operand {
    uint64_t kind; /* the value of an ANSWER is the index of a getter, and of a BUFFER its size */
    int64_t value;
};
enum { FOLD_CONSTANT, FOLD_COLUMN, FOLD_ELEMENT, FOLD_ANSWER, FOLD_BUFFER };

struct fold_guard {
    struct fold_operand operand;
    uint64_t test; /* ==, !=, <, >= */
    int64_t value;
};

struct fold_getter {
    uint64_t ecall;
    struct fold_span arguments; /* an operand for each parameter */
    struct fold_span guards;    /* those of the getters that they name come first */
};

struct fold_prefetch {
    uint64_t owner; /* the index of its suggestion */
    struct fold_span getters;
    uint64_t n_once; /* the other getters run for each element */
    uint64_t list;   /* a column */
    uint64_t most;
    struct fold_operand count;
};

struct fold_invalidator {
    uint64_t cache, index;
    struct fold_span columns; /* its own, one for each of the index's; with none, all entries go */
};

struct fold_cache {
    uint64_t owner, entries, is_lru, is_memoized, has_only_result;
    int64_t only_result;
    struct fold_span indexes; /* each a span of columns */
};

enum {
    FOLD_FITS = 1,
    FOLD_HOT = 2,
    FOLD_DEFERRED = 4,
    FOLD_ANY_RESULT = 8,
    FOLD_CACHED = 16,
    FOLD_SIGNED_RESULT = 32,
    FOLD_UNKNOWN = 64,
    FOLD_UNTOUCHED = 128, /* the SDK's own ECalls and OCalls */
};

struct fold_rule {
    uint64_t flags, cache, hot_owner, defer_owner;
    int64_t deferred_result;
    struct fold_span opaque; /* columns: the pointers of unknown role */
    struct fold_span invalidators;
    struct fold_prefetch prefetch;
};

struct fold_plan {
    uint64_t capacity, deadline_us, has_worker;
    struct fold_span rules; /* one for each ECall, and a last one for any other */
    struct fold_span ocall_flags;
    struct fold_span caches;
    struct fold_span layout;
};

/* As in tally.py. */
enum fold_failure {
    FOLD_HOLDS,
    FOLD_LATE_RESULT,
    FOLD_LATE_STATUS,
    FOLD_STALE,
    FOLD_OCALL,
    FOLD_GETTER_STATUS,
    FOLD_REFUSED,
    FOLD_OVERTAKEN,
    FOLD_NO_TCS,
};

/* One for each suggestion. Processes may share it, and a failure turns it off in all of them. */
struct fold_tally {
    _Atomic uint64_t applied, flushes, checked;
    _Atomic uint64_t failure; /* the kind in the low byte, then the ECall's id */
    _Atomic int64_t detail;
};

struct fold_totals {
    _Atomic uint64_t calls; /* the program's ECalls */
    _Atomic uint64_t trips, ocalls;
    _Atomic uint64_t lost; /* deferred calls that went down with their enclave */
};

#endif
