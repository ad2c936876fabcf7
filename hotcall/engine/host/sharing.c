/* Keeps the caches right after a fork. On hardware, a forked child keeps the enclave and shares its
 * state with the parent.
 *
 * Each process has its own caches. Every transition that may change a fact updates one word in
 * shared memory, and a process that finds the word changed by another drops all its answers. No
 * process can flush another's queue, so nothing is deferred for as long as two have the enclave.
 * The word lies in a System V segment, because the kernel counts a segment's users, and keeps that
 * count right through exit, exec and SIGKILL. */
#include <sys/shm.h>

#include "../ocalls/ocalls.h"

/* The shared word's low 24 bits count the announced transitions that are under way in all
 * processes. The bits above are a counter that goes up by one TICK at every change of the word. */
#define UNDER_WAY ((UINT64_C(1) << 24) - 1)
#define TICK (UNDER_WAY + 1)

struct sharing {
    _Atomic uint64_t word;
    int segment;
};

/* Adds `change` to the shared word, or only reads the word if `change` is 0. If another process has
 * changed the word since this one last saw it, every cached answer is dropped. */
static void change_word(struct engine *engine, uint64_t change)
{
    _Atomic uint64_t *word = &engine->sharing->word;
    uint64_t before = change ? atomic_fetch_add(word, change) : atomic_load(word);
    if (before != engine->sharing_seen) {
        engine_invalidate_all(engine);
    }
    engine->sharing_seen = before + change;
}

void sharing_catch_up(struct engine *engine)
{
    change_word(engine, 0);
}

/* Counts a transition in the shared word, if it may change any fact. */
static void announce(struct transition *transition)
{
    transition->is_announced = transition->changes != 0;
    change_word(transition->engine, transition->is_announced ? TICK + 1 : 0);
}

void sharing_begin_transition(struct transition *transition)
{
    struct engine *engine = transition->engine;
    announce(transition);
    uint64_t others = engine->sharing_seen & UNDER_WAY;
    for (const struct transition *own = engine->transitions; own; own = own->next) {
        others -= own->is_announced ? 1 : 0;
    }
    if (others) {
        /* Another process is in a call that may change anything, so nothing that this transition
         * learns may be stored. If that process was killed in its call, the count would never fall,
         * so check whether it still exists. */
        transition->changed_by_others = ALL_FACTS;
        sharing_has_ended(engine);
    }
}

/* A failure changes the word even if the transition was not announced. It may have ended the
 * enclave, and the other processes' caches must not hide that. */
void sharing_end_transition(struct transition *transition, sgx_status_t status)
{
    uint64_t change = status == SGX_SUCCESS ? 0 : TICK;
    change_word(transition->engine, transition->is_announced ? TICK - 1 : change);
}

bool sharing_has_ended(struct engine *engine)
{
    struct shmid_ds segment;
    if (shmctl(engine->sharing->segment, IPC_STAT, &segment) || segment.shm_nattch > 1) {
        return false;
    }
    for (struct transition *each = engine->transitions; each; each = each->next) {
        each->is_announced = false;
    }
    if (engine->sharing->word != engine->sharing_seen) {
        engine_invalidate_all(engine);
        engine->is_alive = false;
    }
    engine->sharing->word = engine->sharing_seen = 0;
    engine->is_shared = false;
    return true;
}

/* This changes the word so that the other processes drop their answers. With EDMM (SGX's dynamic
 * memory management), destroying the enclave in one process ends it for all. */
void sharing_free(struct engine *engine)
{
    if (engine->sharing) {
        engine->sharing->word += TICK;
        shmdt(engine->sharing);
    }
}

static struct sharing *create(void)
{
    int segment = shmget(IPC_PRIVATE, sizeof(struct sharing), IPC_CREAT | 0600);
    struct sharing *sharing = segment < 0 ? NULL : shmat(segment, NULL, 0);
    if (segment >= 0) {
        shmctl(segment, IPC_RMID, NULL); /* the kernel removes it when its last user detaches */
    }
    if (!sharing || (intptr_t)sharing == -1) {
        return NULL;
    }
    sharing->segment = segment;
    return sharing;
}

/* Marks the engine as shared. If no segment can be created, the caches could not be kept right, so
 * the enclave is no longer folded. */
static void begin_sharing(struct engine *engine)
{
    if (!engine->sharing && !(engine->sharing = create())) {
        engine->stage = STAGE_LEFT_ALONE;
        return;
    }
    if (engine->posts) { /* another thread may have opened the queue since it was flushed */
        posts_close(engine);
        answers_expire(engine);
    }
    if (!engine->is_shared) {
        engine->is_shared = true;
        for (struct transition *each = engine->transitions; each; each = each->next) {
            announce(each);
        }
    }
}

static bool is_announced_or_open(const struct engine *engine)
{
    return engine->stage == STAGE_ANNOUNCED || engine->stage == STAGE_OPEN;
}

void sharing_before_fork(void)
{
    int saved = errno;
    registry_lock();
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->stage == STAGE_OPEN && !own_transition(engine)) {
            workers_end_hot_ocalls(engine);
            workers_end_if_open(engine);
        }
        if (engine->stage == STAGE_OPEN) {
            watchdog_flush(engine); /* it is still running if an OCall forks */
        }
        /* Locking fails only if a signal handler forks while its thread is inside the engine. */
        engine->is_locked_for_fork = lock(&engine->lock);
        if (engine->is_locked_for_fork && engine->stage == STAGE_OPEN) {
            engine_drain(engine);
        }
        if (is_announced_or_open(engine)) {
            begin_sharing(engine);
        }
    }
    errno = saved;
}

static void unlock_engines(void)
{
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->is_locked_for_fork) {
            unlock(&engine->lock);
        }
    }
}

void sharing_in_parent(void)
{
    unlock_engines();
    registry_unlock();
}

/* Resets an engine in a forked child. The other threads' transitions and any queued calls stay with
 * the parent. In the SDK's simulation so does the enclave, so the child trusts nothing until a call
 * of its own has succeeded. */
static void forget_parent(struct engine *engine)
{
    engine->transitions = engine->hot_transition = NULL;
    engine->n_users = 0;
    for (struct transition *own = this_thread.transition; own; own = own->outer) {
        if (own->engine == engine) {
            own->next = engine->transitions;
            own->is_announced = false;
            engine->transitions = own;
            engine->n_users++;
        }
    }
    transitions_recount(engine);
    posts_forget_in_child(engine);
    engine->flushing = NULL;
    engine->has_timer = engine->is_alive = false;
    queue_drop(engine, &engine->queue, engine->queue.n_calls);
    engine_invalidate_all(engine);
}

void sharing_in_child(void)
{
    workers_forget_in_child();
    crashes_forget_in_child();
    for (struct engine *engine = engines; engine; engine = engine->next) {
        if (engine->is_locked_for_fork && engine->stage == STAGE_OPEN) {
            forget_parent(engine);
        }
    }
    unlock_engines();
    registry_unlock_in_child();
}
