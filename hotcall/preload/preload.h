/* The library that `callfold run` preloads: it hands a program's ECalls to the fold engine. */
#ifndef FOLD_PRELOAD_H
#define FOLD_PRELOAD_H

#include <limits.h>

#include "../fold/fold.h"

#define EXPORT __attribute__((visibility("default")))

enum { MAX_QUESTIONS = 64 };
enum { QUESTION_EMPTY, QUESTION_ASKED, QUESTION_ANSWERED };
enum { ANSWER_REFUSED = -2, ANSWER_NO_RUNTIME = -1 }; /* or else the id of hotcall_enter */

/* Does the plan fit this program and this enclave? */
struct question {
    _Atomic uint64_t state;
    int64_t answer;
    uint64_t version;         /* of the two files */
    uint64_t table, n_ocalls; /* the OCall table's link-time address in `program` */
    char program[PATH_MAX], enclave[PATH_MAX];
};

/* The file that session.py shares with every process under it. The tallies and the plan follow. */
struct session {
    _Atomic uint64_t supervisor; /* its pid, until it ends */
    uint64_t verify, n_tallies;
    _Atomic uint64_t n_processes, n_questions, n_unfolded;
    struct fold_totals totals;
    struct question questions[MAX_QUESTIONS];
    struct fold_tally tallies[];
};

/* session.c: NULL if the plan is not for this enclave. `path` may be NULL. */
struct fold *session_open_fold(sgx_enclave_id_t eid, const struct urts_ocall_table *table,
                               const char *path, fold_entry *ecall);

/* enclaves.c. `ordinary` is the uRTS's sgx_ecall, and `entry` what the program called. */
sgx_status_t enclaves_ecall(sgx_enclave_id_t eid, int id, const void *table, void *ms,
                            fold_entry *entry, fold_entry *ordinary);
void enclaves_add(sgx_enclave_id_t eid, const char *file);
void enclaves_remove(sgx_enclave_id_t eid);

#endif
