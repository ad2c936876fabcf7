/* The life of an engine: it is announced when its enclave is created, opened at the first ECall,
 * retired and closed at the end, and then reused. Every ECall enters the engine here, by
 * engine_ecall(). The functions of engine.h are called without any lock. */
#include <stdlib.h>

#include "../common/thread.h"
#include "ahead/loops.h"
#include "ocalls/ocalls.h"

#define DRAIN_TIMEOUT_NS UINT64_C(2000000000)

struct engine *_Atomic engines;

/* The registry's lock is recursive, because starting the workers may run the enclave's
 * constructors, and an OCall from one of those may call into the engine again. The other members
 * are what the outermost holder must restore. */
static struct {
    pthread_mutex_t mutex;
    unsigned depth;
    sigset_t signals;
    int cancelling;
} registry = {.mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

void registry_lock(void)
{
    sigset_t signals;
    block_signals(&signals);
    pthread_mutex_lock(&registry.mutex);
    if (!registry.depth++) {
        registry.signals = signals;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &registry.cancelling);
    }
}

void registry_unlock(void)
{
    sigset_t signals = registry.signals;
    int cancelling = registry.cancelling;
    bool is_last = !--registry.depth;
    pthread_mutex_unlock(&registry.mutex);
    if (is_last) {
        pthread_setcancelstate(cancelling, NULL);
        pthread_sigmask(SIG_SETMASK, &signals, NULL);
    }
}

/* The mutex records its holder by a thread id of the parent, so a forked child cannot unlock it.
 * The child makes a new mutex, and locks it to the same depth first. */
void registry_unlock_in_child(void)
{
    registry.mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    for (unsigned i = 0; i < registry.depth; i++) {
        pthread_mutex_lock(&registry.mutex);
    }
    registry_unlock();
}

struct engine *engine_find(sgx_enclave_id_t eid)
{
    struct engine *engine = eid ? engines : NULL;
    while (engine && engine->eid != eid) {
        engine = engine->next;
    }
    return engine;
}

/* Counts the thread as a user, with the lock held. If the engine was closed or reused after the
 * caller found it, this drops the lock and returns false. */
INLINE bool count_user(struct engine *engine, sgx_enclave_id_t eid)
{
    if (engine->eid != eid || engine->stage != STAGE_OPEN) {
        unlock(&engine->lock);
        return false;
    }
    engine->n_users++;
    return true;
}

bool engine_acquire(struct engine *engine, sgx_enclave_id_t eid)
{
    return lock(&engine->lock) && count_user(engine, eid);
}

/* Builds the engine's state from the front end's setup. Returns false if memory or the OCall thunks
 * have run out. */
static bool load_setup(struct engine *engine, const struct urts_ocall_table *table)
{
    engine->audit = engine->setup.audit;
    if (!engine->audit.totals) {
        engine->audit = (struct audit){.tallies = &engine->own_tally, .n_tallies = 1};
    }
    engine->n_ecalls = engine->setup.n_ecalls;
    engine->n_ocalls = table ? table->count : 0;
    engine->heap_epoch = 1;
    if (engine->setup.runtime_ecall >= 0) {
        engine->runtime = hotcall_open((uintptr_t)engine, entry_for_runtime, HOTCALL_ORDINARY);
    }
    if (!rules_load(engine)) {
        return false;
    }
    if (engine->setup.deadline_us >= 0) {
        engine->deadline_us = (uint64_t)engine->setup.deadline_us;
    }
    workers_plan(engine);
    engine->table = engine->n_ocalls ? ocalls_wrap(engine, table) : table;
    return engine->table || !engine->n_ocalls;
}

/* Asks the front end for the enclave's rules, and loads them. This must precede the enclave's first
 * ECall, because the uRTS keeps the first OCall table that it gets. Several threads may arrive at
 * once, and the registry's lock lets only the first do the work. */
static __attribute__((noinline)) void open_engine(struct engine *engine,
                                                  const struct engine_request *request)
{
    registry_lock();
    if (engine->eid == request->eid && engine->stage == STAGE_ANNOUNCED) {
        bool is_wanted = request->prepare(request, engine->file, &engine->setup);
        bool is_open = is_wanted && load_setup(engine, request->table);
        if (is_wanted && !is_open && engine->setup.audit.totals) {
            engine->setup.audit.totals->unfolded++;
        }
        engine->stage = is_open ? STAGE_OPEN : STAGE_LEFT_ALONE;
    }
    registry_unlock();
}

bool engine_open(const struct engine_request *request)
{
    struct engine *engine = engine_find(request->eid);
    if (!engine) {
        return false;
    }
    open_engine(engine, request);
    if (engine->wants_workers) {
        workers_start(engine);
    }
    return engine->stage == STAGE_OPEN;
}

static sgx_status_t bypass_engine(const struct engine_request *request)
{
    return request->entry(request->eid, request->id, request->table, request->ms);
}

/* Returns the rules for a request. An id outside the interface, or a null marshalling struct where
 * the ECall needs one, gets the entry for unknown calls. */
static struct ecall *ecall_of(const struct engine *engine, const struct engine_request *request)
{
    struct ecall *other = &engine->ecalls[engine->n_ecalls];
    struct ecall *ecall =
        (size_t)request->id < engine->n_ecalls ? &engine->ecalls[request->id] : other;
    return ecall->struct_size && !request->ms ? other : ecall;
}

/* Returns whether this thread should call workers_start() before its ECall. No worker starts while
 * another process shares the enclave, because a worker holds a TCS and the other process could not
 * make it give that up. */
INLINE bool needs_workers_started(struct engine *engine, const struct thread *thread)
{
    return engine->wants_workers && !(thread->uses_workers && engine->workers) &&
           !thread->transition && !thread->n_stray_ocalls &&
           (!engine->is_shared || sharing_has_ended(engine));
}

sgx_status_t engine_ecall(const struct engine_request *request)
{
    int *host_errno = &errno, saved = *host_errno;
    struct engine *engine = engine_find(request->eid);
    if (engine && engine->stage == STAGE_ANNOUNCED) {
        open_engine(engine, request);
        *host_errno = saved;
    }
    bool is_open = engine && engine->stage == STAGE_OPEN;
    if (is_open && !lock(&engine->lock)) {
        /* This thread holds the lock already, so a signal handler made this call in the middle of
         * another ECall. The uRTS refuses such a call too. */
        return SGX_ERROR_ECALL_NOT_ALLOWED;
    }
    if (!is_open || !count_user(engine, request->eid)) {
        loops_note_bypass();
        return bypass_engine(request);
    }

    struct call call;
    call.ecall = ecall_of(engine, request);
    call.id = request->id;
    call.ms = request->ms;
    call.entry = request->entry;
    if (call.ecall->is_sdk_worker) {
        /* The SDK's switchless workers stay inside for as long as the enclave lives, so they must
         * not count as transitions under way or as users of the engine. */
        const struct urts_ocall_table *table = engine->table;
        engine_release(engine);
        return request->entry(request->eid, request->id, table, request->ms);
    }
    struct thread *thread = call.thread = &this_thread;
    if (needs_workers_started(engine, thread)) {
        unlock(&engine->lock);
        workers_start(engine);
        lock(&engine->lock);
    }
    /* This call may be nested in another on the same thread, whose errno must survive it. */
    int interrupted = thread->host_errno;
    thread->host_errno = saved;
    COUNT_TOTAL(engine, calls);
    dispatch(engine, &call);
    if (call.key) {
        allocator_free(&engine->allocator, call.key);
    }
    engine_release(engine);
    *host_errno = thread->host_errno;
    thread->host_errno = interrupted;
    return call.status;
}

void engine_drain(struct engine *engine)
{
    if (own_transition(engine)) {
        return;
    }
    uint64_t limit = hotcall_now() + DRAIN_TIMEOUT_NS;
    queue_flush(engine);
    for (unsigned times = 0; engine->queue.n_calls && hotcall_now() < limit;) {
        unlock(&engine->lock);
        hotcall_pause(&times);
        lock(&engine->lock);
        queue_flush(engine);
    }
}

/* Flushes the queue and ends the engine's threads. Afterwards every call is an ordinary ECall or is
 * answered from a cache. Queued calls that still find no TCS are dropped, and reported as a
 * failure. */
static void retire(struct engine *engine)
{
    engine->wants_workers = false;
    engine->capacity = 0;
    engine_drain(engine);
    queue_turn_off(engine, &engine->queue, FAILURE_NO_TCS);
    queue_drop(engine, &engine->queue, engine->queue.n_calls);
    engine->is_retired = true;
    if (own_transition(engine) || this_thread.n_stray_ocalls) {
        unlock(&engine->lock);
        watchdog_flush(engine);
        lock(&engine->lock);
        return; /* the caller may be one of the threads that the rest would wait for */
    }
    for (unsigned times = 0; engine->has_timer;) {
        unlock(&engine->lock);
        hotcall_pause(&times);
        lock(&engine->lock);
    }
    unlock(&engine->lock);
    registry_lock();
    workers_end_hot_ocalls(engine);
    workers_end(engine);
    registry_unlock();
    lock(&engine->lock);
}

/* Retires the engine, and also forgets the front end's sgx_ecall, which may be about to be
 * unloaded. */
static void retire_for_good(struct engine *engine)
{
    retire(engine);
    __atomic_store_n(&engine->setup.ecall, NULL, __ATOMIC_RELAXED);
}

/* Calls `act`, with the engine's lock, on each open engine that has this interface, or on every
 * open engine if `interface` is NULL. */
static void for_each_open(const uint64_t *interface, void (*act)(struct engine *))
{
    int saved = errno;
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine_acquire(engine, engine->eid)) {
            if (!interface || engine->setup.interface == *interface) {
                act(engine);
            }
            engine_release(engine);
        }
    }
    errno = saved;
}

void engine_flush(uint64_t interface)
{
    for_each_open(&interface, engine_drain);
}

void engine_retire(uint64_t interface)
{
    for_each_open(&interface, retire_for_good);
}

static void before_exit(void)
{
    for_each_open(NULL, retire);
}

void engine_free(struct engine *engine)
{
    engine->n_users++;
    unlock(&engine->lock);
    workers_end(engine);
    hotcall_close(engine->runtime);
    lock(&engine->lock);
    posts_wipe(engine);
    allocator_free_all(&engine->allocator);
    sharing_free(engine);
    free((void *)engine->file.path);
    memset(&engine->n_users, 0, sizeof *engine - offsetof(struct engine, n_users));
    engine->generation++;
    engine->stage = STAGE_FREE;
}

void engine_close(sgx_enclave_id_t eid)
{
    struct engine *engine = engine_find(eid);
    if (!engine) {
        return;
    }
    int saved = errno;
    if (engine->stage == STAGE_ANNOUNCED) { /* wait for a thread that may be opening the engine */
        registry_lock();
        engine_leave_alone(eid);
        registry_unlock();
    }
    /* A signal handler that interrupted the engine cannot get the lock. It only marks the engine as
     * closed, and the interrupted call frees it on its way out. */
    bool has_lock = lock(&engine->lock);
    if (has_lock) {
        engine->n_users++;
    }
    if (has_lock && engine->eid == eid && engine->stage == STAGE_OPEN) {
        retire(engine);
        engine_invalidate_all(engine);
    }
    if (engine->eid == eid) {
        engine->eid = 0;
        engine->stage = STAGE_CLOSED;
    }
    if (has_lock) {
        engine_release(engine);
    }
    errno = saved;
}

/* This runs after the uRTS has registered its own exit and fork handlers. Those run in reverse
 * order, so the engine can still flush while the uRTS works. */
static void register_handlers(void)
{
    atexit(before_exit);
    forks_watch();
}

/* An enclave may be announced twice, because one form of sgx_create_enclave may call another. The
 * later announcement replaces the earlier, since only the outer call may know the file. */
void engine_announce(sgx_enclave_id_t eid, struct enclave_file file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, register_handlers);
    engine_close(eid);
    registry_lock();
    struct engine *engine = engines;
    while (engine && engine->stage != STAGE_FREE) {
        engine = engine->next;
    }
    if (!engine && (engine = calloc(1, sizeof *engine))) {
        engine->next = engines;
        engines = engine;
    }
    if (engine && lock(&engine->lock)) {
        engine->file.path = file.path ? realpath(file.path, NULL) : NULL;
        engine->file.version = file.version;
        engine->urts_eid = eid;
        engine->stage = STAGE_ANNOUNCED;
        engine->eid = eid;
        unlock(&engine->lock);
    }
    registry_unlock();
    errno = saved;
}

void engine_leave_alone(sgx_enclave_id_t eid)
{
    struct engine *engine = engine_find(eid);
    enum engine_stage announced = STAGE_ANNOUNCED;
    if (engine) {
        atomic_compare_exchange_strong(&engine->stage, &announced, STAGE_LEFT_ALONE);
    }
}

struct hotcall *engine_workers(sgx_enclave_id_t eid)
{
    const struct engine *engine = engine_find(eid);
    return engine ? engine->workers : NULL;
}

size_t engine_answer_number(void)
{
    return this_thread.answer_number;
}

size_t engine_queued(sgx_enclave_id_t eid)
{
    const struct engine *engine = engine_find(eid);
    return engine ? engine->queue.n_calls : 0;
}
