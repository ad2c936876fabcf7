/* Starts and ends the threads that run hot ECalls and OCalls, and the watchdog of posted OCalls.
 *
 * A process whose main thread has left by pthread_exit ends only with its last thread, so a worker
 * would keep it alive. Each thread that may use the workers is therefore counted, and the last of
 * them to end also ends the workers. */
#include "../ocalls/ocalls.h"

static size_t n_worker_users; /* the threads with `uses_workers`; guarded by the registry's lock */

void workers_plan(struct engine *engine)
{
    enum engine_routing routing = engine->setup.routing;
    engine->wants_workers = engine->has_posts;
    if (!engine->runtime || routing == ROUTE_ALL_ORDINARY) {
        return;
    }
    engine->has_hot_ecalls = routing != ROUTE_BY_RULES;
    for (size_t id = 0; id < engine->n_ecalls; id++) {
        engine->has_hot_ecalls |= engine->ecalls[id].is_hot;
    }
    /* A shared enclave gets no hot OCalls, because it would send them to a channel whose address is
     * valid in only one of the processes. */
    for (size_t id = 0; id < engine->n_ocalls && !engine->is_shared; id++) {
        if (engine->ocall_flags[id] & OCALL_HOT) {
            engine->has_hot_ocalls = true;
        }
    }
    engine->wants_workers = engine->has_posts || engine->has_hot_ecalls || engine->has_hot_ocalls;
}

/* Tells the enclave to send the plan's hot OCalls to the worker, or without `is_hot` to stop doing
 * so. Returns whether that worked for any OCall. One that cannot be made hot stays ordinary. */
static bool choose_ocalls(const struct engine *engine, struct hotcall *workers, bool is_hot)
{
    bool has_chosen = false;
    for (uint32_t id = 0; id < engine->n_ocalls; id++) {
        if (engine->ocall_flags[id] & OCALL_HOT) {
            urts_bridge *bridge = is_hot ? engine->table->bridges[id] : NULL;
            has_chosen |= hotcall_choose_ocall(workers, id, bridge) == SGX_SUCCESS;
        }
    }
    return has_chosen;
}

static void open_workers(struct engine *engine)
{
    bool is_dedicated = engine->setup.routing == ROUTE_ALL_DEDICATED;
    enum hotcall_route hot = is_dedicated ? HOTCALL_DEDICATED : HOTCALL_HOT;
    struct hotcall *workers = hotcall_open((uintptr_t)engine, entry_for_runtime,
                                           engine->has_hot_ecalls ? hot : HOTCALL_ORDINARY);
    if (!workers) {
        engine->wants_workers = false;
        return;
    }
    engine->is_worker_dismissed = false;
    engine->n_worker_threads = engine->has_hot_ecalls ? 1 : 0;
    hotcall_set_ocall_server(workers, ocalls_serve_hot);
    engine->workers = workers;
    if (engine->has_posts && watchdog_start(engine)) {
        engine->n_worker_threads++;
    }
    if (engine->has_hot_ocalls && choose_ocalls(engine, workers, true)) {
        engine->n_worker_threads++;
    }
}

void workers_start(struct engine *engine)
{
    /* The last thread runs the exit handlers after glibc has stopped counting it. A worker that it
     * started would then end as the last thread, and call exit a second time. */
    if (thread_is_last_exit()) {
        return;
    }
    registry_lock();
    if (!this_thread.uses_workers) {
        this_thread.uses_workers = true;
        n_worker_users++;
    }
    if (engine->wants_workers && !engine->workers && !engine->is_shared) {
        open_workers(engine);
    }
    registry_unlock();
}

/* Only one transition at a time may use the worker. Its channel holds one request, and an OCall
 * that arrives on the worker must know which transition it belongs to. */
bool workers_claim(struct transition *transition, const struct ecall *ecall)
{
    struct engine *engine = transition->engine;
    if (!engine->has_hot_ecalls || !engine->workers || !this_thread.uses_workers) {
        return false;
    }
    if (ecall && ecall->is_hot && is_on(engine, ecall->hot_owner)) {
        count(engine, &tally_of(engine, ecall->hot_owner)->applied);
    } else if (engine->setup.routing == ROUTE_BY_RULES) {
        return false;
    }
    if (engine->hot_transition) {
        return false;
    }
    engine->hot_transition = transition;
    return true;
}

void workers_end_hot_ocalls(struct engine *engine)
{
    if (atomic_exchange(&engine->has_hot_ocalls, false) && engine->workers) {
        choose_ocalls(engine, engine->workers, false);
    }
}

void workers_stop(struct engine *engine)
{
    engine->n_worker_threads = 0;
    hotcall_stop(engine->workers);
}

/* Another user of the engine may be in the middle of a request, or may have left one open for ever
 * by ending inside an OCall. In that case the threads are only stopped, and the engine's last user
 * frees their runtime. */
void workers_end(struct engine *engine)
{
    lock(&engine->lock);
    struct hotcall *unused = engine->n_users == 1 ? atomic_exchange(&engine->workers, NULL) : NULL;
    unlock(&engine->lock);
    workers_stop(engine);
    watchdog_stop(engine);
    hotcall_close(unused);
}

void workers_end_if_open(struct engine *engine)
{
    if (engine_acquire(engine, engine->eid)) {
        unlock(&engine->lock);
        workers_end(engine);
        lock(&engine->lock);
        engine_release(engine);
    }
}

void workers_forget_in_child(void)
{
    n_worker_users = 0;
    this_thread.uses_workers = false;
    for (struct engine *engine = engines; engine; engine = engine->next) {
        engine->n_worker_threads = 0;
        engine->workers = NULL;
        engine->watchdog.is_running = false;
    }
}

void workers_leave(void)
{
    if (!this_thread.uses_workers) {
        return;
    }
    registry_lock();
    for (struct engine *engine = engines; engine && n_worker_users == 1; engine = engine->next) {
        workers_end_if_open(engine);
    }
    n_worker_users--;
    this_thread.uses_workers = false;
    registry_unlock();
}
