/* The counters that the engine keeps while it applies a plan. Several processes may share them, and
 * run/tally.py reads them, so their layout must match that file. */
#ifndef ENGINE_AUDIT_H
#define ENGINE_AUDIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "sgx_eid.h"

/* The reasons for which a suggestion is turned off. run/tally.py has a message for each. */
enum failure {
    FAILURE_NONE,
    FAILURE_LATE_RESULT,    /* a deferred call returned another result than the program was given */
    FAILURE_LATE_STATUS,    /* a deferred call failed */
    FAILURE_STALE,          /* under --verify, a cached answer differed from the real one */
    FAILURE_OCALL,          /* under --verify, a call with a cached answer made an OCall */
    FAILURE_GETTER_STATUS,  /* a graph failed in the getters after its trigger */
    FAILURE_REFUSED,        /* the enclave's runtime refused a graph */
    FAILURE_OVERTAKEN,      /* an ECall from inside an OCall ran before the queued calls */
    FAILURE_NO_TCS,         /* queued calls never ran, because no TCS became free */
    FAILURE_WRONG_ANSWER,   /* under --verify, an answer given ahead differed from the real one */
    FAILURE_CHAINED_RESULT, /* a chained OCall succeeded, with another result than predicted */
    FAILURE_CHAIN_END,      /* a chained OCall failed, and no OCall came to fail in its place */
};

/* The counters of one suggestion. A nonzero `failure` turns it off in every process. In it, the ids
 * of the OCalls follow those of the ECalls. */
struct tally_counts {
    uint64_t id;
    _Atomic uint64_t applied;     /* calls that were answered, queued or offered to the worker */
    _Atomic uint64_t transitions; /* extra transitions: flushes, and runs of its graph */
    _Atomic uint64_t checked;     /* real answers that were compared with the assumed ones */
    _Atomic uint64_t failure;     /* an enum failure in the low byte, and the call's id above */
    _Atomic int64_t detail;       /* the result or status that caused the failure */
};

struct total_counts {
    _Atomic uint64_t calls; /* the program's ECalls */
    _Atomic uint64_t transitions;
    /* Each OCall counts as one of these four. The first are those that left the enclave. */
    _Atomic uint64_t ocalls, hot_ocalls, posted_ocalls, answered_ocalls;
    _Atomic uint64_t missed_ocalls; /* those of `ocalls` that the worker should have taken */
    _Atomic uint64_t lost;          /* deferred calls that never ran, because their enclave ended */
    _Atomic uint64_t unfolded; /* enclaves not folded: `run` gave no verdict, or memory ran out */
    _Atomic uint64_t shared;   /* calls not deferred because another process had the enclave */
};

/* Says where the engine counts. If the struct is all zero, nothing is counted, and a failure is
 * printed on stderr instead. */
struct audit {
    struct total_counts *totals;
    struct tally_counts *tallies; /* the last tally serves any suggestion that has none */
    size_t n_tallies;
    bool verify; /* make even the calls that a cache could answer, and compare the answers */
};

/* Returns the counters of `callfold run`, whose preloaded library defines this function. A patched
 * program calls it to be counted and verified, and `run` then leaves the folding of that enclave to
 * the patch. */
struct audit callfold_run_audit(sgx_enclave_id_t eid);

#endif
