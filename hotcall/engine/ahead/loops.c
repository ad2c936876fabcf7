/* Gathers a loop's rounds, and keeps them until the loop ends. The rounds belong to one thread, so
 * they need no lock. Only the functions that are given an engine or a bound loop are called with
 * the engine's lock. */
#include "loops.h"

#include "../../untrusted/undumped.h"
#include "../host/host.h"

enum { FIRST_BYTES = 1 << 16, MAX_BYTES = 1 << 28, ALIGNMENT = _Alignof(max_align_t) };
enum { SNAPSHOT_BYTES = 1 << 25 };

/* Returns false inside a transition or an OCall, where no graph can enter the enclave, and in a
 * signal handler that interrupted a use of the loops. */
static bool may_use_loops(void)
{
    return !this_thread.is_busy && !this_thread.transition && !this_thread.n_stray_ocalls;
}

/* Marks the thread's loops as in use, if it may use them. */
static bool try_set_busy(void)
{
    if (!may_use_loops()) {
        return false;
    }
    this_thread.is_busy = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

static void clear_busy(void)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    this_thread.is_busy = false;
}

/* Creates or enlarges the thread's mapping to hold at least `needed` bytes. The mapping may
 * move. */
static bool grow(size_t needed)
{
    struct loops *loops = this_thread.loops;
    size_t size = loops ? 2 * loops->mapped : FIRST_BYTES;
    while (size < needed) {
        size *= 2;
    }
    int saved = errno;
    if (size > MAX_BYTES) {
        loops = NULL;
    } else if (loops) {
        loops = mremap(loops, loops->mapped, size, MREMAP_MAYMOVE);
    } else {
        loops = map_undumped(size);
    }
    errno = saved;
    if (!loops || loops == MAP_FAILED) {
        return false;
    }
    loops->mapped = size;
    this_thread.loops = loops;
    return true;
}

/* Returns the thread's loops, or NULL if the round that is being gathered must be dropped. */
static struct loops *loops_for_round(void)
{
    if (!this_thread.loops && !this_thread.drops_rounds && !grow(0)) {
        this_thread.drops_rounds = true;
    }
    return this_thread.drops_rounds ? NULL : this_thread.loops;
}

void hotcall_ahead_gather(const void *round, size_t size)
{
    if (!try_set_busy()) {
        return;
    }
    struct loops *loops = loops_for_round();
    if (loops && (!loops->n_gathered || loops->gathered_size == size)) {
        size_t at = loops->used + loops->n_gathered * size, end = sizeof *loops + at + size;
        if (end <= loops->mapped || grow(end)) {
            loops = this_thread.loops;
            memcpy(loops->rounds + at, round, size);
            loops->gathered_size = size;
            loops->n_gathered++;
        } else {
            this_thread.drops_rounds = true; /* the remaining rounds will make ordinary calls */
        }
    }
    clear_busy();
}

/* This returns SIZE_MAX if no more rounds can be gathered, so that the caller stops gathering. */
size_t hotcall_ahead_gathered(void)
{
    const struct loops *loops = this_thread.loops;
    return loops && !this_thread.drops_rounds && may_use_loops() ? loops->n_gathered : SIZE_MAX;
}

bool hotcall_ahead_has_enough(size_t most)
{
    bool has_enough = hotcall_ahead_gathered() >= most;
    if (has_enough && may_use_loops()) {
        this_thread.drops_rounds = true;
    }
    return has_enough;
}

/* Returns room for a snapshot, or NULL. Even an empty snapshot takes room, so that is_snapshot()
 * knows its address. */
static char *reserve_snapshot(struct loops *loops, size_t size)
{
    if (!loops->snapshots) {
        int saved = errno;
        loops->snapshots = map_undumped(SNAPSHOT_BYTES);
        errno = saved;
    }
    size_t start = loops->snapshots_used, end = start + (size / ALIGNMENT + 1) * ALIGNMENT;
    if (!loops->snapshots || size > MAX_BUFFER || end > SNAPSHOT_BYTES) {
        return NULL;
    }
    loops->snapshots_used = end;
    return loops->snapshots + start;
}

void *hotcall_ahead_snapshot(const void *bytes, size_t size)
{
    if (!bytes || !try_set_busy()) {
        return NULL;
    }
    struct loops *loops = loops_for_round();
    char *copy = loops ? reserve_snapshot(loops, size) : NULL;
    if (copy) {
        memcpy(copy, bytes, size);
    } else {
        this_thread.drops_rounds = true;
    }
    clear_busy();
    return copy;
}

/* Wipes and frees the snapshots from the offset `start` on. */
static void drop_snapshots(struct loops *loops, size_t start)
{
    if (loops->snapshots_used > start) {
        explicit_bzero(loops->snapshots + start, loops->snapshots_used - start);
    }
    loops->snapshots_taken = loops->snapshots_used = start;
}

void hotcall_ahead_save(void *saved, void *variable, size_t size)
{
    memcpy(saved, variable, size);
}

void hotcall_ahead_restore(void *saved, void *variable, size_t size)
{
    memcpy(variable, saved, size);
    explicit_bzero(saved, size);
}

bool loop_bind(struct loop *loop, struct engine *engine)
{
    if (loop->engine || loop->interface != engine->setup.interface ||
        (loop->eid && loop->eid != engine->eid)) {
        return false;
    }
    loop->engine = engine;
    loop->generation = engine->generation;
    loop->eid = engine->eid;
    return true;
}

struct rounds loop_rounds(const struct loops *loops, const struct loop *loop, size_t first)
{
    const char *at = loops->rounds + loop->offset + first * loop->round_size;
    return (struct rounds){.callback = loop->callback,
                           .at = at,
                           .n = loop->n_rounds - first,
                           .size = loop->round_size,
                           .trailing_call = loops->trailing_call,
                           .account = loop->account};
}

void loop_run(const struct loops *loops, struct loop *loop, size_t first, int first_ecall)
{
    struct rounds rounds = loop_rounds(loops, loop, first);
    rounds.n = rounds.n < HOTCALL_BATCH ? rounds.n : HOTCALL_BATCH;
    if (loop->batch) {
        batch_release(loop->batch);
    }
    loop->batch = batch_run_rounds(loop->engine, &rounds, first_ecall);
    loop->first_round = first;
    loop->end_round = first + rounds.n;
    loop->next_record = FIRST_RECORD;
}

void loops_pop(struct loops *loops)
{
    const struct loop *loop = &loops->stack[--loops->depth];
    explicit_bzero(loops->rounds + loop->offset, loop->n_rounds * loop->round_size);
    if (!loops->n_gathered) {
        loops->used = loop->offset;
    }
    if (loops->snapshots_used == loops->snapshots_taken) {
        drop_snapshots(loops, loop->snapshots_start);
    } else if (loops->snapshots) { /* a signal handler has interrupted a gathering */
        explicit_bzero(loops->snapshots + loop->snapshots_start,
                       loop->snapshots_end - loop->snapshots_start);
    }
}

/* Finds and acquires the engine for a loop that starts before its first call. Returns NULL if there
 * is none, or if the loop names no enclave and the process has several. */
static struct engine *acquire_engine_for(const struct loop *loop)
{
    struct engine *found = NULL;
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->eid && (!loop->eid || engine->eid == loop->eid)) {
            if (found) {
                return NULL;
            }
            found = engine;
        }
    }
    return found && engine_acquire(found, found->eid) ? found : NULL;
}

/* Runs a loop's graph at once, without waiting for the loop's first call. */
static void start_now(struct loops *loops, const struct loop *loop)
{
    struct engine *engine = acquire_engine_for(loop);
    if (!engine) {
        if (loop->form == HOTCALL_ASKING_NOW) {
            loops_pop(loops);
        }
        return;
    }
    this_thread.host_errno = errno;
    if (loop->form == HOTCALL_SEQUENCE) {
        making_start(engine, loops, -1);
    } else if (!asking_start_pending(engine, loops, NULL) || !loop->engine) {
        loops_pop(loops);
    }
    engine_release(engine);
    errno = this_thread.host_errno;
}

/* Returns whether the thread may begin another loop. Inside a loop that makes calls ahead, no
 * further graph is used. */
static bool may_push(struct loops *loops)
{
    const struct loop *last = loops->depth ? &loops->stack[loops->depth - 1] : NULL;
    return loops->depth < MAX_LOOP_DEPTH && !(last && is_making(last));
}

uint64_t hotcall_ahead_begin(uint64_t interface, sgx_enclave_id_t eid, hotcall_ahead *build,
                             const void *context, unsigned form)
{
    /* Without a limit on asking again, a loop that invalidates its own answers in every round would
     * take quadratic time. */
    enum { MAX_REASKS = 4 };
    struct loops *loops = this_thread.loops;
    if (!try_set_busy()) {
        return 0;
    }
    this_thread.drops_rounds = false;
    if (!loops) {
        clear_busy();
        return 0;
    }
    size_t n = loops->n_gathered, bytes = n * loops->gathered_size;
    loops->n_gathered = 0;
    if (!n || !may_push(loops)) {
        explicit_bzero(loops->rounds + loops->used, bytes);
        drop_snapshots(loops, loops->snapshots_taken);
        clear_busy();
        return 0;
    }
    uint64_t serial = ++loops->last_serial;
    struct loop *loop = &loops->stack[loops->depth++];
    *loop = (struct loop){
        .serial = serial,
        .interface = interface,
        .eid = eid,
        .callback = {build, context},
        .form = form & ~HOTCALL_IF_ALONE,
        .only_if_alone = form & HOTCALL_IF_ALONE,
        .offset = loops->used,
        .n_rounds = n,
        .round_size = loops->gathered_size,
        .snapshots_start = loops->snapshots_taken,
        .snapshots_end = loops->snapshots_used,
        /* In a loop of several batches, the log of one batch cannot show which round a missed call
         * belongs to, so such a loop never asks again. */
        .reasks_left = form == HOTCALL_REASKING && n <= HOTCALL_BATCH ? MAX_REASKS : 0,
    };
    loops->snapshots_taken = loops->snapshots_used;
    loops->used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (loop->form == HOTCALL_ASKING_NOW || (loop->form == HOTCALL_SEQUENCE && eid)) {
        start_now(loops, loop);
    }
    clear_busy();
    return serial;
}

static void end_innermost(struct loops *loops)
{
    struct loop *loop = &loops->stack[loops->depth - 1];
    if (loop->batch && engine_acquire(loop->engine, loop->eid)) {
        struct engine *engine = loop->engine;
        this_thread.host_errno = errno;
        if (loop_is_bound_to(loop, engine) && is_making(loop)) {
            making_end(loop);
        } else if (loop_is_bound_to(loop, engine)) {
            asking_end(loops, loop);
        }
        engine_release(engine);
        errno = this_thread.host_errno;
    }
    loops_pop(loops);
}

/* This also ends any loops nested in the given one, which a longjmp may have left without ending
 * them. */
void hotcall_ahead_end(const uint64_t *serial)
{
    struct loops *loops = this_thread.loops;
    if (*serial && try_set_busy()) {
        while (loops->depth && loops->stack[loops->depth - 1].serial >= *serial) {
            end_innermost(loops);
        }
        clear_busy();
    }
}

/* The call that bypassed the engine may have been the first call of a graph that has not run yet.
 * That graph would make the call a second time, so its loop is abandoned. */
void loops_note_bypass(void)
{
    struct loops *loops = this_thread.loops;
    if (loops && loops->depth && try_set_busy()) {
        const struct loop *loop = &loops->stack[loops->depth - 1];
        if (is_making(loop) && !loop->engine) {
            loops_pop(loops);
        }
        clear_busy();
    }
}

void loops_free(void)
{
    struct loops *loops = this_thread.loops;
    if (loops) {
        this_thread.loops = NULL;
        if (loops->snapshots) {
            munmap(loops->snapshots, SNAPSHOT_BYTES);
        }
        munmap(loops, loops->mapped);
    }
}
