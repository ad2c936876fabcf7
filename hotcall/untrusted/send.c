/* Sends requests into the enclave: through the polling worker if it is free, or else by ECall. */
#include "runtime.h"

/* A thread checks its rate of requests once in this many ordinary ones. */
enum { SAMPLE_PERIOD = 8 };

INLINE bool try_lock_channel(struct hotcall *runtime)
{
    if (atomic_load_explicit(&runtime->is_channel_locked, memory_order_relaxed)) {
        return false;
    }
    /* Fetch the request's cache line while the locked exchange is under way. */
    __asm__("prefetchw %0" : : "m"(runtime->worker.channel.request.header));
    return !atomic_exchange_explicit(&runtime->is_channel_locked, true, memory_order_acquire);
}

INLINE void unlock_channel(struct hotcall *runtime)
{
    atomic_store_explicit(&runtime->is_channel_locked, false, memory_order_release);
}

uint64_t hotcall_serve_ecalls(struct worker *worker)
{
    struct hotcall *runtime = (struct hotcall *)worker;
    struct hotcall_request request = {
        .header = hotcall_header(HOTCALL_SERVE, 0),
        .words = {(uintptr_t)&worker->channel, worker->patience},
    };
    uint64_t before = runtime->n_hot;
    runtime->worker_crossings++;
    sgx_status_t status = runtime->enter(runtime->eid, &request);
    runtime->worker_crossings++;
    if (status != SGX_SUCCESS) {
        /* The ECall may have failed halfway through a request. Publish the failure, and wait for
         * the channel's lock, which shows that no sender is left waiting for an answer. */
        store(&worker->channel.open, 0);
        store(&worker->channel.withdrawn, WORKER_DISMISSED);
        runtime->failure = status;
        for (unsigned times = 0; !try_lock_channel(runtime);) {
            hotcall_pause(&times);
        }
        store(&worker->channel.claimed, load(&worker->channel.serial));
        runtime->failure = SGX_SUCCESS;
        unlock_channel(runtime);
    } else if (runtime->is_channel_locked && !runtime->dedicated) {
        /* A sender holds the channel's lock though the worker saw no request, so that sender has
         * probably been descheduled. */
        store(&worker->channel.withdrawn, 1);
    }
    return runtime->n_hot - before;
}

/* Goes on waiting for an answer that did not come within the sender's patience. Returns the
 * answer's header, or a header that is not DONE if the request was withdrawn. */
static __attribute__((noinline)) uint64_t wait_longer(struct hotcall *runtime)
{
    struct hotcall_channel *channel = &runtime->worker.channel;
    for (unsigned times = 0;; hotcall_pause(&times)) {
        sgx_status_t failure = runtime->failure;
        uint64_t header = channel_peek(channel);
        if (command_of(header) == HOTCALL_DONE) {
            return header;
        }
        if (load(&channel->dedicated) && failure == SGX_SUCCESS) {
            hotcall_worker_wake(&runtime->worker);
        } else if (channel_withdraw(channel)) {
            return header;
        } else if (failure != SGX_SUCCESS) {
            finish(&channel->request, failure);
        }
    }
}

/* Returns whether an ECall may have failed for lack of a TCS only because an idle worker had one.
 * If so, it closes the channel, so that the worker soon leaves the enclave. `worker_crossings` and
 * `posted` are the runtime's counter and the channel's header from just before that ECall. */
static bool dismiss_worker(struct hotcall *runtime, uint64_t worker_crossings, uint64_t posted)
{
    struct hotcall_channel *channel = &runtime->worker.channel;
    bool stayed_out = worker_crossings % 2 == 0 && runtime->worker_crossings == worker_crossings;
    bool stayed_busy = command_of(posted) != HOTCALL_DONE && channel_peek(channel) == posted &&
                       load(&channel->claimed) == (posted >> SERIAL_SHIFT & SERIAL_MASK);
    if (stayed_out || stayed_busy) {
        return false;
    }
    store(&channel->withdrawn, WORKER_DISMISSED);
    store(&channel->open, 0);
    return true;
}

/* Makes the runtime's ECall, and retries for as long as only the idle worker keeps it from a
 * TCS. */
static sgx_status_t enter(struct hotcall *runtime, struct hotcall_request *request)
{
    sgx_status_t status = runtime->enter(runtime->eid, request);
    for (unsigned times = 0; status == SGX_ERROR_OUT_OF_TCS && worker_is_ours(&runtime->worker);
         hotcall_pause(&times)) {
        uint64_t worker_crossings = runtime->worker_crossings;
        uint64_t posted = channel_peek(&runtime->worker.channel);
        status = runtime->enter(runtime->eid, request);
        if (status != SGX_ERROR_OUT_OF_TCS || !dismiss_worker(runtime, worker_crossings, posted)) {
            break;
        }
    }
    return status;
}

static bool are_requests_frequent(struct request_counter *counter)
{
    uint64_t now = hotcall_now();
    return now - atomic_exchange(&counter->sampled_ns, now) <
           (uint64_t)SAMPLE_PERIOD * WORTHWHILE_GAP_NS;
}

/* Sends a request by ECall, and wakes the worker if this thread's requests have become frequent. If
 * the caller has the channel's lock, this releases it. */
static sgx_status_t send_ordinary(struct hotcall *runtime, bool has_channel_lock, uint64_t header,
                                  const uint64_t *words, size_t n, uint64_t *answer,
                                  size_t n_answer)
{
    uint64_t thread = (uintptr_t)pthread_self();
    uint64_t hash = thread * 0x9e3779b97f4a7c15 >> (64 - COUNTER_BITS);
    struct request_counter *counter = &runtime->counters[hash];
    bool sampled = counter->begun++ % SAMPLE_PERIOD == 0;
    if (has_channel_lock) {
        unlock_channel(runtime);
    }
    struct hotcall_request request;
    request.header = header;
    request.mailbox = 0;
    for (size_t i = 0; i < n; i++) {
        store(&request.words[i], words[i]);
    }
    sgx_status_t status = enter(runtime, &request);
    if (status == SGX_SUCCESS && command_of(request.header) != HOTCALL_DONE) {
        status = SGX_ERROR_UNEXPECTED;
    } else if (status == SGX_SUCCESS) {
        status = (sgx_status_t)detail_of(request.header);
        for (size_t i = 0; i < n_answer; i++) {
            answer[i] = load(&request.words[i]);
        }
    }
    /* The worker is woken only after the ECall, so that it cannot take the last TCS from this
     * call. */
    if (sampled && worker_is(&runtime->worker, WORKER_ASLEEP) && are_requests_frequent(counter)) {
        hotcall_worker_wake(&runtime->worker);
    }
    counter->ended++;
    return status;
}

/* Sends a request of `n` words by the best route available, and copies the first `n_answer` words
 * of the reply to `answer`. `graph` is NULL, or the graph that the first three words point into. */
INLINE sgx_status_t send(struct hotcall *runtime, uint64_t header, const uint64_t *words, size_t n,
                         uint64_t *answer, size_t n_answer, const struct hotcall_graph *graph)
{
    struct hotcall_channel *channel = &runtime->worker.channel;
    if (!channel_accepts(channel) || !worker_is_ours(&runtime->worker) ||
        !try_lock_channel(runtime)) {
        return send_ordinary(runtime, false, header, words, n, answer, n_answer);
    }
    uint64_t patience = load(&channel->patience);
    uint64_t mirrored[3];
    if (graph) {
        mirror_graph(runtime->mirrors, graph, mirrored);
    }
    for (size_t i = 0; i < n; i++) {
        store(&channel->request.words[i], graph && i < 3 ? mirrored[i] : words[i]);
    }
    channel_post(channel, header);
    uint64_t reply = channel_poll(channel, true, patience);
    if (command_of(reply) != HOTCALL_DONE) {
        reply = wait_longer(runtime);
        if (command_of(reply) != HOTCALL_DONE) {
            return send_ordinary(runtime, true, header, words, n, answer, n_answer);
        }
        if (runtime->failure == detail_of(reply) && detail_of(reply) != SGX_SUCCESS) {
            n_answer = 0; /* the worker's own ECall failed, so the words hold no answer */
        }
    }
    for (size_t i = 0; i < n_answer; i++) {
        answer[i] = load(&channel->request.words[i]);
    }
    /* Only the holder of the channel's lock writes this count, so it needs no locked
     * instruction. */
    uint64_t count = atomic_load_explicit(&runtime->n_hot, memory_order_relaxed);
    atomic_store_explicit(&runtime->n_hot, count + 1, memory_order_relaxed);
    unlock_channel(runtime);
    return (sgx_status_t)detail_of(reply);
}

sgx_status_t hotcall_send(struct hotcall *runtime, uint64_t header, const uint64_t *words, size_t n)
{
    return send(runtime, header, words, n, NULL, 0, NULL);
}

sgx_status_t hotcall_send_program(struct hotcall *runtime, const struct hotcall_graph *graph,
                                  const uint64_t *words, uint64_t *outcome)
{
    return send(runtime, hotcall_header(HOTCALL_GRAPH, 0), words, 6, outcome, 3, graph);
}

sgx_status_t hotcall_call(struct hotcall *runtime, uint32_t id, const uint64_t *arguments, size_t n,
                          uint64_t *result)
{
    uint64_t word = 0;
    if (n > HOTCALL_MAX_ARGUMENTS) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    sgx_status_t status =
        send(runtime, hotcall_header(HOTCALL_CALL, id), arguments, n, &word, 1, NULL);
    if (result && status == SGX_SUCCESS) {
        *result = word;
    }
    return status;
}
