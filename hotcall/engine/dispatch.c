/* Decides what happens to each ECall, by the rules of docs/plans.md. In order of preference, a call
 * takes the answer of a call that was made ahead, is answered from a cache, is queued, or is sent
 * into the enclave. */
#include "ahead/loops.h"
#include "cache/cache.h"
#include "graph/batch.h"
#include "host/host.h"

/* Remembers the call's watched arguments. A graph that has one of them built in as the size of an
 * output is out of date when that argument changes. */
static void note_latest(struct engine *engine, const struct call *call)
{
    for (const struct watch *watch = call->ecall->watches; watch; watch = watch->next) {
        uint64_t *latest = &engine->latest[watch->slot], word = call->words[watch->word];
        if (load(latest) != word && engine->size_slots >> watch->slot & 1) {
            engine->graphs_version++;
        }
        store(latest, word); /* atomic, because another thread's graph may be reading it */
    }
}

/* Answers the call from its cache, and returns whether it did. Under --verify it never does, but it
 * still sets `has_cached_digest` on a hit, so that the call starts no graph that a hit would not
 * have started. */
static bool answer_from_cache(struct engine *engine, struct call *call)
{
    struct cache *cache = call->ecall->cache;
    /* With too many calls inside, the real call might fail for lack of a TCS, and a cache hit must
     * not hide that failure from the program. */
    if (!cache || !call->is_copyable || engine->suspended & cache->fact ||
        engine->n_inside > engine->max_safe_inside) {
        return false;
    }
    return cache_answer(engine, call) && !engine->audit.verify;
}

static bool has_getters(const struct engine *engine, const struct ecall *ecall)
{
    if (ecall->is_resting) {
        return false;
    }
    for (const struct prefetch *prefetch = ecall->prefetches; prefetch; prefetch = prefetch->next) {
        if (is_on(engine, prefetch->owner)) {
            return true;
        }
    }
    return false;
}

/* Begins or ends the rest of a trigger's prefetches. Any graph may have their getters built in. */
static void review_prefetches(struct engine *engine, struct ecall *trigger)
{
    if (account_rests(engine, account_of_trigger(trigger)) != trigger->is_resting) {
        trigger->is_resting = !trigger->is_resting;
        engine->graphs_version++;
    }
}

/* Sends a call into the enclave. No call may overtake the queued calls, so they run first: in the
 * same graph if possible, and otherwise in a flush. If they cannot be flushed, the call fails with
 * the flush's status. */
static void send(struct engine *engine, struct call *call)
{
    bool fits = call->ecall->fits_runtime && !engine->is_retired;
    if (fits && engine->queue.n_calls && batch_make_call(engine, call)) {
        return;
    }
    call->status = queue_flush(engine);
    if (engine->queue.n_calls) {
        return;
    }
    if (fits && has_getters(engine, call->ecall) && batch_make_call(engine, call)) {
        return;
    }
    direct_make(engine, call);
}

/* Dispatches a call that does not come from an OCall of this enclave. `loops` is NULL unless the
 * thread is in a loop whose graph may serve the call. */
static void dispatch_outermost(struct engine *engine, struct call *call, struct loops *loops)
{
    engine->n_calls++;
    if (call->ecall->prefetches) {
        review_prefetches(engine, call->ecall);
    }
    bool is_made_ahead = loops && is_making(innermost(loops)) && making_answer(engine, loops, call);
    if (is_made_ahead || answer_from_cache(engine, call)) {
        return;
    }
    if (loops && !call->has_cached_digest && asking_on_miss(engine, loops, call) &&
        (call->ran_after_rounds || answer_from_cache(engine, call))) {
        return;
    }
    if (engine->flushing) {
        queue_await(engine);
    }
    if (call->ecall->is_deferred && queue_add(engine, call)) {
        call_set_result(call, call->ecall->deferred_result);
    } else {
        send(engine, call);
    }
}

/* Dispatches a call from a thread that is already in a transition or an OCall. No graph can enter
 * the enclave from one of its OCalls, so the call cannot take the queue along. The queue is empty
 * then, unless a hint is untrue. */
static void dispatch_nested(struct engine *engine, struct call *call)
{
    const struct transition *own = own_transition(engine);
    if (own && !own->is_in_ocall) {
        /* The thread is in an ECall but not in an OCall, so a signal handler made this call. The
         * uRTS refuses such a call too. */
        call->status = SGX_ERROR_ECALL_NOT_ALLOWED;
        return;
    }
    if (!own && !this_thread.n_stray_ocalls) { /* the thread is in another enclave's OCall */
        dispatch_outermost(engine, call, NULL);
        return;
    }
    if (!own) {
        queue_flush(engine);
    }
    queue_turn_off(engine, &engine->queue, FAILURE_OVERTAKEN);
    call->is_nested = true;
    direct_make(engine, call);
}

void dispatch(struct engine *engine, struct call *call)
{
    const struct ecall *ecall = call->ecall;
    /* A result wider than a word is handled as an output buffer at the start of the struct. */
    call->words[0] = ecall->outputs & 1 ? (uintptr_t)call->ms : 0;
    for (unsigned word = 1; word < ecall->n_words; word++) {
        call->words[word] = read_field(ecall->fields[word], call->ms);
    }
    call->is_copyable = words_are_copyable(ecall, call->words);
    call->is_nested = call->ran_after_rounds = call->has_cached_digest = false;
    call->key = NULL;
    if (ecall->watches) {
        note_latest(engine, call);
    }
    if (engine->is_shared) {
        sharing_catch_up(engine);
    }

    struct thread *thread = call->thread;
    if (thread->transition || thread->n_stray_ocalls) {
        dispatch_nested(engine, call);
    } else if (thread->is_busy || !thread->loops || !thread->loops->depth) {
        dispatch_outermost(engine, call, NULL);
    } else {
        thread->is_busy = true;
        dispatch_outermost(engine, call, thread->loops);
        thread->is_busy = false;
    }
}

sgx_status_t dispatch_words(struct engine *engine, struct ecall *ecall, const uint64_t *words)
{
    uint64_t ms[1 + ecall->struct_size / sizeof(uint64_t)];
    words_to_struct(ecall, words, ms);
    struct call call = {ecall, (int)ecall->id, ms, engine->setup.ecall, .thread = &this_thread};
    dispatch(engine, &call);
    return call.status;
}
