/* Passes every OCall through the engine, by giving the uRTS a table of thunks in place of the
 * program's OCall table. No lock is held when an OCall arrives. The engine must see OCalls for
 * three reasons:
 * - A call that made an OCall did more than return a value, so its answer must not be cached.
 * - An ECall from inside an OCall cannot be sent as a graph.
 * - An OCall that runs on a worker needs the errno of the thread that made the ECall. */

#include "../graph/batch.h"
#include "host.h"

#define N_THUNKS 8192

/* The wrapped tables lie end to end in this array. They are never freed, because the uRTS keeps
 * pointers to them. Each consists of the number of OCalls, a thunk for each, and a second thunk for
 * each that the OCall worker uses. The thunk in word i is thunk i, and `targets[i]` says what it
 * calls. */
static uintptr_t table_words[N_THUNKS];
static size_t n_table_words;
static struct target {
    const struct urts_ocall_table *table, *original;
    urts_bridge *bridge;
    struct total_counts *totals;
    uint16_t id;
    uint8_t flags;
    bool is_on_worker;
} targets[N_THUNKS];

URTS_DEFINE_THUNKS(engine_thunks, N_THUNKS, handle_ocall);

/* Returns how far an OCall's marshalling struct lies below the point where a transition entered the
 * enclave. The struct is on the stack of the thread that entered, so the OCall belongs to the
 * transition with the least depth. A struct above that point gives a huge depth. */
static size_t depth_below(const struct transition *transition, const char *ms)
{
    const struct engine *engine = transition->engine;
    size_t own = (size_t)(transition->stack - ms), workers = (size_t)(engine->worker_stack - ms);
    return engine->hot_transition == transition && workers < own ? workers : own;
}

/* Handles an OCall on a thread that did not enter the enclave through the engine. It may belong to
 * any transition under way, so none of them may store an answer. If the thread is the engine's own
 * OCall worker, the struct's address identifies the transition, which is returned. Otherwise the
 * result is NULL. */
static struct transition *note_stray_ocall(const struct target *target, const void *ms)
{
    struct transition *nearest = NULL;
    size_t least = SIZE_MAX / 2;
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->stage != STAGE_OPEN || !engine_acquire(engine, engine->eid)) {
            continue;
        }
        struct transition *each = engine->table == target->table ? engine->transitions : NULL;
        for (; each; each = each->next) {
            each->changed_by_others |= target->flags & OCALL_SDK_SYNC ? 0 : ~FACT_ALIVE;
            if (target->is_on_worker && depth_below(each, ms) < least) {
                least = depth_below(each, ms);
                nearest = each;
            }
        }
        engine_release(engine);
    }
    return nearest;
}

/* Returns the transition that made the OCall which has arrived on this thread, or NULL if the OCall
 * is stray. On the ECall worker, that is the transition whose request the worker is running. */
static struct transition *find_caller(void)
{
    struct transition *own = this_thread.transition;
    if (own) {
        return own->is_in_ocall ? NULL : own;
    }
    struct engine *served = this_thread.serving;
    if (!served || !lock(&served->lock)) {
        return NULL;
    }
    struct transition *hot = served->hot_transition;
    unlock(&served->lock);
    return hot;
}

static void note_ocall(struct transition *caller, const struct target *target)
{
    if (target->flags & OCALL_SDK_SYNC) {
        return;
    }
    caller->made_ocall = true;
    if (caller->batch) {
        log_note_ocall(caller->batch);
    }
    struct hotcall *workers = caller->engine->workers;
    if (target->flags & OCALL_HOT && workers && this_thread.uses_workers) {
        /* A hot OCall came by the ordinary way, so its worker may be asleep. Wake it for the
         * next. */
        hotcall_expect_ocalls(workers);
    }
}

struct pending_ocall {
    urts_bridge *bridge;
    int *host_errno;
};

static sgx_status_t run_bridge(const struct pending_ocall *ocall, void *ms)
{
    errno = *ocall->host_errno;
    sgx_status_t status = ocall->bridge(ms);
    *ocall->host_errno = errno;
    return status;
}

static sgx_status_t run_detour(struct detour *detour)
{
    return run_bridge(detour->context, detour->ms);
}

static sgx_status_t run_stray(const struct target *target, void *ms)
{
    int own_errno = errno;
    struct transition *caller = note_stray_ocall(target, ms);
    struct pending_ocall ocall = {target->bridge, caller ? &caller->host_errno : &own_errno};
    this_thread.n_stray_ocalls++;
    sgx_status_t status =
        caller
            ? entry_detour(&(struct detour){ROUTE_HOT, true, target->id, caller->engine->urts_eid,
                                            target->table, ms, run_detour, .context = &ocall})
            : run_bridge(&ocall, ms);
    this_thread.n_stray_ocalls--;
    return status;
}

/* Every thunk jumps here, with its own index as `thunk`. */
__attribute__((used)) static sgx_status_t handle_ocall(void *ms, uint32_t thunk)
{
    const struct target *target = &targets[thunk];
    if (target->totals) {
        target->totals->ocalls++;
    }
    struct transition *outer = this_thread.transition, *caller = find_caller();
    if (!caller) {
        return run_stray(target, ms);
    }
    note_ocall(caller, target);
    this_thread.transition = caller;
    caller->is_in_ocall = true;
    sgx_status_t status =
        run_bridge(&(struct pending_ocall){target->bridge, &caller->host_errno}, ms);
    caller->is_in_ocall = false;
    this_thread.transition = outer;
    return status;
}

/* Returns whether the wrapped table at `at` has the same bridges and flags, and so can be
 * reused. */
static bool wraps_same_table(size_t at, const struct engine *engine,
                             const struct urts_ocall_table *table)
{
    bool is_same = table_words[at] == table->count;
    for (size_t id = 0; is_same && id < table->count; id++) {
        const struct target *target = &targets[at + 1 + id];
        is_same = target->bridge == table->bridges[id] && target->flags == engine->ocall_flags[id];
    }
    return is_same;
}

const struct urts_ocall_table *ocalls_wrap(const struct engine *engine,
                                           const struct urts_ocall_table *table)
{
    size_t at = 0, n = table->count;
    while (at < n_table_words && !wraps_same_table(at, engine, table)) {
        at += 1 + 2 * table_words[at];
    }
    const struct urts_ocall_table *wrapped = (const struct urts_ocall_table *)&table_words[at];
    if (at < n_table_words) {
        return wrapped;
    }
    if (2 * n >= N_THUNKS - n_table_words) {
        return NULL;
    }
    targets[at].original = table;
    table_words[n_table_words++] = n;
    for (size_t i = 0; i < 2 * n; i++, n_table_words++) {
        size_t id = i < n ? i : i - n;
        table_words[n_table_words] = (uintptr_t)engine_thunks[n_table_words];
        targets[n_table_words] = (struct target){
            .table = wrapped,
            .bridge = table->bridges[id],
            .totals = engine->audit.totals,
            .id = (uint16_t)id,
            .flags = engine->ocall_flags[id],
            .is_on_worker = i >= n,
        };
    }
    return wrapped;
}

urts_bridge *ocalls_hot_bridge(const struct urts_ocall_table *wrapped, size_t id)
{
    return wrapped->bridges[wrapped->count + id];
}

__attribute__((visibility("default"))) const struct urts_ocall_table *
callfold_original_table(const struct urts_ocall_table *table)
{
    size_t at = ((uintptr_t)table - (uintptr_t)table_words) / sizeof *table_words;
    return at < N_THUNKS ? targets[at].original : table;
}
