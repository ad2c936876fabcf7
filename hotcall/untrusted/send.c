/* Carries requests into the enclave: through the polling worker if it is free, or by ECall. */
#include "runtime.h"

enum { SAMPLE = 8 }; /* a thread looks at its rate once in so many ordinary requests */

INLINE bool try_to_hold(struct hotcall *runtime)
{
    if (atomic_load_explicit(&runtime->held, memory_order_relaxed)) {
        return false;
    }
    __asm__("prefetchw %0" : : "m"(runtime->worker.channel.request.header)); /* meanwhile */
    return !atomic_exchange_explicit(&runtime->held, true, memory_order_acquire);
}

INLINE void let_go(struct hotcall *runtime)
{
    atomic_store_explicit(&runtime->held, false, memory_order_release);
}

uint64_t hotcall_serve_ecalls(struct worker *worker)
{
    struct hotcall *runtime = (struct hotcall *)worker;
    struct hotcall_request request = {
        .header = hotcall_header(HOTCALL_SERVE, 0),
        .words = {(uintptr_t)&worker->channel, worker->patience},
    };
    uint64_t before = runtime->hot;
    runtime->moves++;
    sgx_status_t status = runtime->enter(runtime->eid, &request);
    runtime->moves++;
    if (status != SGX_SUCCESS) { /* perhaps halfway through a request: leave no sender waiting */
        store(&worker->channel.open, 0);
        runtime->failure = status;
        for (unsigned times = 0; !try_to_hold(runtime);) {
            hotcall_pause(&times);
        }
        store(&worker->channel.claimed, load(&worker->channel.serial));
        runtime->failure = SGX_SUCCESS;
        let_go(runtime);
    } else if (runtime->held) { /* its sender has lost its core */
        store(&worker->channel.withdrawn, 1);
    }
    return runtime->hot - before;
}

/* The answer is late. Gives its header, or one that is not DONE if the request was withdrawn. */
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

/* Whether the ECall lacked a TCS only because an idle worker had one. If so, sends that away. */
static bool dismiss_worker(struct hotcall *runtime, uint64_t moves, uint64_t posted)
{
    struct hotcall_channel *channel = &runtime->worker.channel;
    bool stayed_out = moves % 2 == 0 && runtime->moves == moves;
    bool stayed_busy = command_of(posted) != HOTCALL_DONE && channel_peek(channel) == posted &&
                       load(&channel->claimed) == (posted >> SERIAL_SHIFT & SERIAL_MASK);
    if (stayed_out || stayed_busy) {
        return false;
    }
    store(&channel->withdrawn, 1);
    store(&channel->open, 0);
    return true;
}

static sgx_status_t enter(struct hotcall *runtime, struct hotcall_request *request)
{
    sgx_status_t status = runtime->enter(runtime->eid, request);
    for (unsigned times = 0; status == SGX_ERROR_OUT_OF_TCS && worker_is_ours(&runtime->worker);
         hotcall_pause(&times)) {
        uint64_t moves = runtime->moves, posted = channel_peek(&runtime->worker.channel);
        status = runtime->enter(runtime->eid, request);
        if (status != SGX_ERROR_OUT_OF_TCS || !dismiss_worker(runtime, moves, posted)) {
            break;
        }
    }
    return status;
}

static bool is_hurried(struct tally *tally)
{
    uint64_t now = hotcall_now();
    return now - atomic_exchange(&tally->marked_ns, now) < (uint64_t)SAMPLE * WORTHWHILE_GAP_NS;
}

static sgx_status_t send_ordinary(struct hotcall *runtime, bool holding, uint64_t header,
                                  const uint64_t *words, size_t n, uint64_t *answer,
                                  size_t n_answer)
{
    uint64_t thread = (uintptr_t)pthread_self();
    struct tally *tally = &runtime->tallies[thread * 0x9e3779b97f4a7c15 >> (64 - TALLY_BITS)];
    bool sampled = tally->begun++ % SAMPLE == 0;
    if (holding) {
        let_go(runtime);
    }
    struct hotcall_request request;
    request.header = header;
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
    /* Afterwards, so that it does not take the last TCS from the call that woke it. */
    if (sampled && worker_is(&runtime->worker, WORKER_ASLEEP) && is_hurried(tally)) {
        hotcall_worker_wake(&runtime->worker);
    }
    tally->ended++;
    return status;
}

INLINE sgx_status_t send(struct hotcall *runtime, uint64_t header, const uint64_t *words, size_t n,
                         uint64_t *answer, size_t n_answer, const struct hotcall_graph *graph)
{
    struct hotcall_channel *channel = &runtime->worker.channel;
    if (!channel_accepts(channel) || !worker_is_ours(&runtime->worker) || !try_to_hold(runtime)) {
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
        n_answer = runtime->failure == detail_of(reply) && detail_of(reply) ? 0 : n_answer;
    }
    for (size_t i = 0; i < n_answer; i++) {
        answer[i] = load(&channel->request.words[i]);
    }
    /* Only the holder counts here, so this needs no locked instruction. */
    uint64_t count = atomic_load_explicit(&runtime->hot, memory_order_relaxed);
    atomic_store_explicit(&runtime->hot, count + 1, memory_order_relaxed);
    let_go(runtime);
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
