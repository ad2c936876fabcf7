/* Carries requests into the enclave: through the polling worker if it is free, or by ECall. */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "hotcall.h"

enum {
    WORKER_PATIENCE = 20000,   /* empty polls before it sleeps: under a millisecond */
    CALLER_PATIENCE = 2000,    /* polls before a caller offers its core to the worker */
    CONTENDED_NS = 50000,      /* a yield this long has run another thread: no core is spare */
    CONTENDED_REQUESTS = 2000, /* which then go by ECall, rather than wait for the scheduler */
};

struct hotcall {
    struct hotcall_channel channel;
    sgx_enclave_id_t eid;
    sgx_status_t (*enter)(sgx_enclave_id_t, void *);
    bool has_worker;
    unsigned forks; /* a child has the channel, but not the worker */
    pthread_t worker;
    sem_t alarm;
    atomic_bool woken, closing;
    atomic_int shunning; /* requests still to send by ECall */
    _Atomic uint64_t counts[2];
};

static unsigned forks;

static void count_fork(void)
{
    forks++;
}

static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

static bool worker_lives(const struct hotcall *runtime)
{
    return runtime->has_worker && runtime->forks == forks;
}

/* The worker's ECall failed, perhaps halfway through a request: leave no caller waiting. */
static void abandon(struct hotcall_channel *channel, sgx_status_t status)
{
    uint64_t *header = &channel->request.header;
    while (__atomic_load_n(&channel->owner, __ATOMIC_RELAXED) != HOTCALL_ASLEEP &&
           !hotcall_take_channel(channel, HOTCALL_ASLEEP)) {
        if ((uint32_t)__atomic_load_n(header, __ATOMIC_ACQUIRE) != HOTCALL_DONE) {
            __atomic_store_n(header, hotcall_header(HOTCALL_DONE, status), __ATOMIC_RELEASE);
        }
        sched_yield();
    }
}

static void *work(void *argument)
{
    struct hotcall *runtime = argument;
    for (sem_wait(&runtime->alarm); !runtime->closing; sem_wait(&runtime->alarm)) {
        struct hotcall_request request = {
            .header = hotcall_header(HOTCALL_SERVE, 0),
            .words = {(uintptr_t)&runtime->channel, WORKER_PATIENCE},
        };
        sgx_status_t status = runtime->enter(runtime->eid, &request);
        if (status != SGX_SUCCESS) {
            abandon(&runtime->channel, status);
        }
        runtime->woken = false;
    }
    return NULL;
}

static bool start_worker(struct hotcall *runtime)
{
    /* The program's signals are for its own threads. Faults are the SDK's to handle. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    runtime->has_worker = !pthread_create(&runtime->worker, NULL, work, runtime);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return runtime->has_worker;
}

struct hotcall *hotcall_open(sgx_enclave_id_t eid, sgx_status_t (*enter)(sgx_enclave_id_t, void *),
                             enum hotcall_route route)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_fork);
    struct hotcall *runtime = aligned_alloc(_Alignof(struct hotcall), sizeof *runtime);
    if (!runtime) {
        return NULL;
    }
    *runtime = (struct hotcall){.eid = eid, .enter = enter, .forks = forks};
    sem_init(&runtime->alarm, 0, 0);
    if (route == HOTCALL_HOT && !start_worker(runtime)) {
        free(runtime);
        return NULL;
    }
    return runtime;
}

void hotcall_close(struct hotcall *runtime)
{
    if (runtime && worker_lives(runtime)) {
        runtime->closing = true;
        sem_post(&runtime->alarm);
        pthread_join(runtime->worker, NULL); /* with no requests, it soon leaves the enclave */
    }
    free(runtime);
}

uint64_t hotcall_count(const struct hotcall *runtime, enum hotcall_route route)
{
    return atomic_load_explicit(&runtime->counts[route], memory_order_relaxed);
}

static void yield(struct hotcall *runtime)
{
    struct timespec before, after;
    clock_gettime(CLOCK_MONOTONIC, &before);
    sched_yield();
    clock_gettime(CLOCK_MONOTONIC, &after);
    if ((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >
        CONTENDED_NS) {
        atomic_store_explicit(&runtime->shunning, CONTENDED_REQUESTS, memory_order_relaxed);
    }
}

static sgx_status_t send_hot(struct hotcall *runtime, uint64_t header, const void *words,
                             size_t size, uint64_t *result)
{
    struct hotcall_request *request = &runtime->channel.request;
    for (size_t i = 0; i < size / 8; i++) {
        memcpy(&request->words[i], (const char *)words + 8 * i, 8);
    }
    /* Release: the worker that sees the header sees the words, and what they point to. */
    __atomic_store_n(&request->header, header, __ATOMIC_RELEASE);
    for (unsigned polls = 0; (uint32_t)header != HOTCALL_DONE; polls++) {
        if (polls < CALLER_PATIENCE) {
            __builtin_ia32_pause();
        } else {
            yield(runtime);
        }
        header = __atomic_load_n(&request->header, __ATOMIC_ACQUIRE);
    }
    *result = request->words[0];
    /* Only the channel's owner counts here, so this needs no locked instruction. */
    atomic_store_explicit(&runtime->counts[HOTCALL_HOT], hotcall_count(runtime, HOTCALL_HOT) + 1,
                          memory_order_relaxed);
    __atomic_store_n(&runtime->channel.owner, HOTCALL_FREE, __ATOMIC_RELEASE);
    return (sgx_status_t)(header >> 32);
}

static sgx_status_t send_ordinary(struct hotcall *runtime, uint64_t header, const void *words,
                                  size_t size, uint64_t *result)
{
    struct hotcall_request request = {.header = header};
    if (size) {
        memcpy(request.words, words, size);
    }
    sgx_status_t status = runtime->enter(runtime->eid, &request);
    atomic_fetch_add_explicit(&runtime->counts[HOTCALL_ORDINARY], 1, memory_order_relaxed);
    if (status != SGX_SUCCESS) {
        return status;
    }
    *result = request.words[0];
    return (uint32_t)request.header == HOTCALL_DONE ? (sgx_status_t)(request.header >> 32)
                                                    : SGX_ERROR_UNEXPECTED;
}

static sgx_status_t send(struct hotcall *runtime, uint64_t header, const void *words, size_t size,
                         uint64_t *result)
{
    if (!worker_lives(runtime) || (runtime->shunning > 0 && runtime->shunning-- > 0)) {
        return send_ordinary(runtime, header, words, size, result);
    }
    if (hotcall_take_channel(&runtime->channel, HOTCALL_TAKEN)) {
        return send_hot(runtime, header, words, size, result);
    }
    sgx_status_t status = send_ordinary(runtime, header, words, size, result);
    /* Wake it afterwards: it must not take the last TCS from the call that woke it. */
    if (!runtime->woken && !atomic_exchange(&runtime->woken, true)) {
        sem_post(&runtime->alarm);
    }
    return status;
}

sgx_status_t hotcall_call(struct hotcall *runtime, uint32_t id, const uint64_t *arguments, size_t n,
                          uint64_t *result)
{
    uint64_t word = 0;
    if (n > HOTCALL_MAX_ARGUMENTS) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    sgx_status_t status = send(runtime, hotcall_header(HOTCALL_CALL, id), arguments, 8 * n, &word);
    if (result && status == SGX_SUCCESS) {
        *result = word;
    }
    return status;
}

sgx_status_t hotcall_submit(struct hotcall *runtime, const struct hotcall_program *program,
                            size_t *failed_node)
{
    uint64_t word = 0;
    sgx_status_t status =
        send(runtime, hotcall_header(HOTCALL_GRAPH, 0), program, sizeof *program, &word);
    if (failed_node) {
        *failed_node = word;
    }
    return status;
}
