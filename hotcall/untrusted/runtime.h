#ifndef HOTCALL_RUNTIME_H
#define HOTCALL_RUNTIME_H

#include "hotcall.h"
#include "mirror.h"
#include "worker.h"

enum { TALLY_BITS = 5 };

/* Threads count their ordinary requests apart: a shared line would cost a tenth of an ECall. */
struct tally {
    _Alignas(64) _Atomic uint64_t begun;
    _Atomic uint64_t ended, marked_ns;
};

struct hotcall {
    struct worker worker; /* first, so that it leads back here */
    sgx_enclave_id_t eid;
    sgx_status_t (*enter)(sgx_enclave_id_t, void *);
    bool dedicated;
    pid_t pid;
    _Atomic uint64_t moves;       /* of the worker into the enclave and out: odd while it is in */
    _Atomic sgx_status_t failure; /* of the worker's ECall, until any sender has seen it */
    pthread_mutex_t choosing;
    struct ocalls *_Atomic ocalls;
    _Alignas(128) atomic_bool held; /* its holder may send through the channel */
    _Atomic uint64_t hot;
    _Alignas(128) struct tally tallies[1 << TALLY_BITS];
    struct mirror mirrors[MIRRORS]; /* the holder's */
};

/* send.c: sends `n` words. */
sgx_status_t hotcall_send(struct hotcall *runtime, uint64_t header, const uint64_t *words,
                          size_t n);
/* Sends a program's six words, which may come from a `graph`, and receives its outcome's three if
 * the request reached the enclave. */
sgx_status_t hotcall_send_program(struct hotcall *runtime, const struct hotcall_graph *graph,
                                  const uint64_t *words, uint64_t *outcome);
uint64_t hotcall_serve_ecalls(struct worker *worker);

/* ocalls.c */
void hotcall_stop_ocalls(struct hotcall *runtime);
void hotcall_free_ocalls(struct hotcall *runtime);

#endif
