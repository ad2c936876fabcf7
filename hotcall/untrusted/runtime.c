/* Opens, stops and closes a runtime. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct hotcall *hotcall_open(sgx_enclave_id_t eid, sgx_status_t (*enter)(sgx_enclave_id_t, void *),
                             enum hotcall_route route)
{
    struct hotcall *runtime = aligned_alloc(_Alignof(struct hotcall), sizeof *runtime);
    if (!runtime) {
        return NULL;
    }
    *runtime = (struct hotcall){
        .worker.serve = hotcall_serve_ecalls,
        .eid = eid,
        .enter = enter,
        .dedicated = route == HOTCALL_DEDICATED,
        .pid = getpid(),
        .choosing = PTHREAD_MUTEX_INITIALIZER,
    };
    if (route != HOTCALL_ORDINARY && !hotcall_worker_start(&runtime->worker, runtime->dedicated)) {
        free(runtime);
        return NULL;
    }
    return runtime;
}

void hotcall_stop(struct hotcall *runtime)
{
    if (runtime && runtime->pid == getpid()) {
        hotcall_worker_stop(&runtime->worker);
        hotcall_stop_ocalls(runtime);
    }
}

static bool is_in_use(const struct hotcall *runtime)
{
    /* The lock must be read before the counters. A request that falls back from the channel to an
     * ECall is counted before it unlocks the channel, so one of the two reads sees it. */
    bool in_use = runtime->is_channel_locked;
    for (size_t i = 0; i < 1 << COUNTER_BITS; i++) {
        uint64_t ended = runtime->counters[i].ended;
        in_use |= runtime->counters[i].begun != ended;
    }
    return in_use;
}

void hotcall_close(struct hotcall *runtime)
{
    /* In a forked child, the threads that would finish any request do not exist. */
    if (runtime && runtime->pid == getpid()) {
        hotcall_stop(runtime);
        for (unsigned times = 0; is_in_use(runtime);) {
            hotcall_pause(&times);
        }
        hotcall_worker_join(&runtime->worker);
        hotcall_free_ocalls(runtime);
    }
    if (runtime) { /* wipe the last request's arguments and result from the channel */
        explicit_bzero(runtime, sizeof *runtime);
    }
    free(runtime);
}

void hotcall_set_ocall_server(struct hotcall *runtime, hotcall_ocall_server *server)
{
    runtime->ocall_server = server;
}

void hotcall_set_worker_mailbox(struct hotcall *runtime, const void *mailbox)
{
    /* The word is written only if it changes, so that the worker keeps its cache line. */
    uint64_t *word = &runtime->worker.channel.request.mailbox;
    if (load(word) != (uintptr_t)mailbox) {
        store(word, (uintptr_t)mailbox);
    }
}

uint64_t hotcall_count(const struct hotcall *runtime, enum hotcall_route route)
{
    if (route != HOTCALL_ORDINARY) {
        return atomic_load_explicit(&runtime->n_hot, memory_order_relaxed);
    }
    uint64_t count = 0;
    for (size_t i = 0; i < 1 << COUNTER_BITS; i++) {
        count += atomic_load_explicit(&runtime->counters[i].ended, memory_order_relaxed);
    }
    return count;
}
