/* The library that `callfold run` preloads: it hands a program's ECalls to the engine. */
#ifndef FOLD_PRELOAD_H
#define FOLD_PRELOAD_H

#include <limits.h>

#include "../packed/packed.h"
#include "interpose/interpose.h"

enum { MAX_QUESTIONS = 64 };
enum { QUESTION_EMPTY, QUESTION_ASKED, QUESTION_ANSWERED };
/* An answer is one of these, or else the ECall id of hotcall_enter in an enclave that is folded. */
enum { ANSWER_REFUSED = -2, ANSWER_NO_RUNTIME = -1 };

/* A process asks `callfold run` whether the plan fits its program and an enclave. It fills in the
 * fields from `version` on before it sets `state`, and then polls `state` for the answer. */
struct question {
    _Atomic uint64_t state;
    int64_t answer;
    uint64_t version;         /* the session_file_version() of `program` */
    uint64_t table, n_ocalls; /* the OCall table's link-time address in `program` */
    uint64_t loaded;          /* the version of the enclave's file, just before it was loaded */
    char program[PATH_MAX], enclave[PATH_MAX];
};

/* The memory that run/run_session.py shares with every process under it. The packed plan follows
 * the tallies. */
struct session {
    uint64_t token;
    _Atomic uint64_t supervisor; /* the pid of `callfold run`, or 0 once it has ended */
    uint64_t verify, n_tallies;
    _Atomic uint64_t n_processes, n_questions, n_patched;
    struct total_counts totals;
    struct question questions[MAX_QUESTIONS];
    struct tally_counts tallies[];
};

/* Asks `callfold run` whether the plan applies to an enclave, and fills in `setup`. It is the
 * `prepare` of an engine_request whose context is the uRTS's sgx_ecall. */
bool session_prepare(const struct engine_request *request, struct enclave_file file,
                     struct engine_setup *setup);

/* Returns a number that changes when the file is written or replaced, or 0 if there is no such
 * file. It must agree with file_version() in run/run_session.py. */
uint64_t session_file_version(const char *path);

#endif
