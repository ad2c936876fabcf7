/* The state of a runtime, which the files of its half outside the enclave share. */
#ifndef HOTCALL_RUNTIME_H
#define HOTCALL_RUNTIME_H

#include "for_engine.h"
#include "hotcall_runtime.h"
#include "mirror.h"
#include "worker.h"

enum { COUNTER_BITS = 5 };

/* Counts ordinary requests. Each thread picks one of several counters by a hash of its id, since
 * contention for a single cache line would cost a tenth of an ECall. */
struct request_counter {
    _Alignas(64) _Atomic uint64_t begun;
    _Atomic uint64_t ended;
    _Atomic uint64_t sampled_ns; /* when the rate of requests was last sampled */
};

struct hotcall {
    struct worker worker; /* comes first, so that its address can be cast to the runtime's */
    sgx_enclave_id_t eid;
    sgx_status_t (*enter)(sgx_enclave_id_t, void *);
    bool dedicated;
    pid_t pid;
    /* Counts the worker's entries into the enclave and its exits, so it is odd while the worker is
     * in. */
    _Atomic uint64_t worker_crossings;
    /* The status of the worker's ECall if that failed. It is cleared once no sender is left
     * waiting. */
    _Atomic sgx_status_t failure;
    pthread_mutex_t choosing; /* serializes hotcall_choose_ocall() */
    struct ocalls *_Atomic ocalls;
    hotcall_ocall_server *ocall_server;          /* NULL unless the engine owns this runtime */
    _Alignas(128) atomic_bool is_channel_locked; /* only this lock's holder may use the channel */
    _Atomic uint64_t n_hot;                      /* how many requests the worker has answered */
    _Alignas(128) struct request_counter counters[1 << COUNTER_BITS];
    struct mirror mirrors[MIRRORS]; /* guarded by the channel's lock */
};

/* send.c: Sends a request of `n` words whose only answer is its status. */
sgx_status_t hotcall_send(struct hotcall *runtime, uint64_t header, const uint64_t *words,
                          size_t n);
/* Sends the six words of a hotcall_program. If the request reaches the enclave, `outcome` receives
 * the three words of a hotcall_outcome. `graph` is the graph that the words point into, which lets
 * the worker read a mirror of it, or NULL. */
sgx_status_t hotcall_send_program(struct hotcall *runtime, const struct hotcall_graph *graph,
                                  const uint64_t *words, uint64_t *outcome);
/* The `serve` function of the worker for ECalls: enters the enclave and polls there until idle. */
uint64_t hotcall_serve_ecalls(struct worker *worker);

/* ocalls.c */
void hotcall_stop_ocalls(struct hotcall *runtime);
void hotcall_free_ocalls(struct hotcall *runtime);

#endif
