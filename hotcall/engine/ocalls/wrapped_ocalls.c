/* Passes every OCall through the engine, by giving the uRTS a table of thunks in place of the
 * program's OCall table. No lock is held when an OCall arrives. The engine must see OCalls for
 * four reasons:
 * - The OCalls that were posted must run first.
 * - A call that made an OCall did more than return a value, so its answer must not be cached.
 * - An ECall from inside an OCall cannot be sent as a graph.
 * - An OCall that runs on a worker needs the errno of the thread that made the ECall. */
#include "ocalls.h"

#define N_THUNKS 8192

/* The wrapped tables lie end to end in this array. They are never freed, because the uRTS keeps
 * pointers to them. Each consists of the number of OCalls, and a thunk for each. The thunk in word
 * i is thunk i, and `targets[i]` says what it calls. */
static uintptr_t table_words[N_THUNKS];
static size_t n_table_words;
static struct target {
    const struct urts_ocall_table *table, *original;
    urts_bridge *bridge;
    struct total_counts *totals;
    uint16_t id;
} targets[N_THUNKS];

URTS_DEFINE_THUNKS(engine_thunks, N_THUNKS, handle_ocall);

/* Returns the index of a wrapped table's first word. Any other table gives N_THUNKS or more. */
static size_t index_of(const struct urts_ocall_table *table)
{
    return ((uintptr_t)table - (uintptr_t)table_words) / sizeof *table_words;
}

sgx_status_t ocalls_run(const struct engine *engine, unsigned id, void *ms, int *host_errno)
{
    errno = *host_errno;
    sgx_status_t status = targets[index_of(engine->table) + 1 + id].bridge(ms);
    *host_errno = errno;
    return status;
}

/* Calls `act` on each engine that a stray OCall may belong to, with that engine's lock. */
static void for_each_engine_of(const struct target *target, void (*act)(struct engine *, unsigned))
{
    int saved = errno;
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->stage == STAGE_OPEN && engine_acquire(engine, engine->eid)) {
            if (engine->table == target->table) {
                act(engine, target->id);
            }
            engine_release(engine);
        }
    }
    errno = saved;
}

/* A stray OCall may belong to any transition under way, so none of them may store an answer. */
static void before_stray(struct engine *engine, unsigned id)
{
    for (struct transition *each = engine->transitions; each; each = each->next) {
        each->changed_by_others |= engine->ocall_flags[id] & OCALL_SDK_SYNC ? 0 : ~FACT_ALIVE;
    }
    if (engine->has_posts) {
        unlock(&engine->lock);
        posts_drain(engine);
        lock(&engine->lock);
    }
}

static void after_stray(struct engine *engine, unsigned id)
{
    (void)id;
    answers_expire(engine);
}

/* Runs an OCall on a thread that did not enter the enclave through the engine. */
static sgx_status_t run_stray(const struct target *target, void *ms)
{
    for_each_engine_of(target, before_stray);
    this_thread.n_stray_ocalls++;
    sgx_status_t status = target->bridge(ms);
    this_thread.n_stray_ocalls--;
    for_each_engine_of(target, after_stray);
    return status;
}

/* Returns the transition that made the OCall which has arrived on this thread, or NULL if the OCall
 * is stray. On the ECall worker, that is the transition whose request the worker is running. */
static struct transition *find_caller(const struct target *target)
{
    struct transition *caller = this_thread.transition;
    struct engine *served = this_thread.serving;
    if (caller && caller->is_in_ocall) {
        return NULL;
    }
    if (!caller && served && lock(&served->lock)) {
        caller = served->hot_transition;
        unlock(&served->lock);
    }
    return caller && caller->engine->table == target->table ? caller : NULL;
}

static sgx_status_t run_for(struct transition *caller, unsigned id, void *ms)
{
    struct thread *thread = &this_thread;
    struct transition *outer = thread->transition;
    thread->transition = caller;
    caller->is_in_ocall = true;
    sgx_status_t status = mailbox_serve(caller, id, ms);
    caller->is_in_ocall = false;
    thread->transition = outer;
    return status;
}

/* Every thunk jumps here, with its own index as `thunk`. */
__attribute__((used)) static sgx_status_t handle_ocall(void *ms, uint32_t thunk)
{
    const struct target *target = &targets[thunk];
    if (target->totals) {
        target->totals->ocalls++;
    }
    struct transition *caller = find_caller(target);
    if (!caller) {
        return run_stray(target, ms);
    }
    struct engine *engine = caller->engine;
    if (engine->ocall_flags[target->id] & OCALL_HOT && caller->mailbox) {
        /* A hot OCall came by the ordinary way, so its worker may be asleep. Wake it for the
         * next. */
        struct hotcall *workers = engine->workers;
        COUNT_TOTAL(engine, missed_ocalls);
        if (workers && this_thread.uses_workers) {
            hotcall_expect_ocalls(workers);
        }
    }
    return run_for(caller, target->id, ms);
}

static sgx_status_t run_detour(struct detour *detour)
{
    return run_for(detour->context, (unsigned)detour->id, detour->ms);
}

sgx_status_t ocalls_serve_hot(uint32_t id, void *ms, void *mailbox)
{
    struct transition *caller = ((struct host_mailbox *)mailbox)->transition;
    struct engine *engine = caller->engine;
    COUNT_TOTAL(engine, hot_ocalls);
    count(engine, &tally_of(engine, engine->ocalls[id].hot_owner)->applied);
    return entry_detour(&(struct detour){ROUTE_HOT, true, (int)id, engine->urts_eid, engine->table,
                                         ms, run_detour, .context = caller});
}

/* Returns whether the wrapped table at `at` has the same bridges, and so can be reused. */
static bool wraps_same_table(size_t at, const struct urts_ocall_table *table)
{
    bool is_same = table_words[at] == table->count;
    for (size_t id = 0; is_same && id < table->count; id++) {
        is_same = targets[at + 1 + id].bridge == table->bridges[id];
    }
    return is_same;
}

const struct urts_ocall_table *ocalls_wrap(const struct engine *engine,
                                           const struct urts_ocall_table *table)
{
    size_t at = 0, n = table->count;
    while (at < n_table_words && !wraps_same_table(at, table)) {
        at += 1 + table_words[at];
    }
    const struct urts_ocall_table *wrapped = (const struct urts_ocall_table *)&table_words[at];
    if (at < n_table_words) {
        return wrapped;
    }
    if (n >= N_THUNKS - n_table_words) {
        return NULL;
    }
    targets[at].original = table;
    table_words[n_table_words++] = n;
    for (size_t id = 0; id < n; id++, n_table_words++) {
        table_words[n_table_words] = (uintptr_t)engine_thunks[n_table_words];
        targets[n_table_words] = (struct target){
            .table = wrapped,
            .bridge = table->bridges[id],
            .totals = engine->audit.totals,
            .id = (uint16_t)id,
        };
    }
    return wrapped;
}

__attribute__((visibility("default"))) const struct urts_ocall_table *
callfold_original_table(const struct urts_ocall_table *table)
{
    return index_of(table) < N_THUNKS ? targets[index_of(table)].original : table;
}
