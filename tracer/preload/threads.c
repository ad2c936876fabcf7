/* Gives each thread a ring in the active session. */
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "preload.h"

enum { LOSSLESS_PATIENCE_NS = 100000000 };

static THREAD_LOCAL struct thread *current;
static THREAD_LOCAL volatile bool changing;
static pthread_key_t exit_key;
static bool has_exit_key;

void thread_set_busy(struct thread *self, bool busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->busy = busy;
    atomic_signal_fence(memory_order_seq_cst);
}

void thread_slow_path(struct thread *self)
{
    self->held_since = self->held_since ? self->held_since : session_now();
}

/* Only on its own thread, which holds the ring's mutex. */
void thread_free(struct thread *self)
{
    if (!tracer_lock()) {
        return;
    }
    pthread_mutex_unlock(&self->ring->alive); /* first: the kernel's list of them leads into it */
    link_release(self->link);
    tracer_unlock();
    munmap(self, sizeof *self);
}

static void leave(void)
{
    struct thread *self = current;
    current = NULL;
    if (self && self->depth) {
        self->orphaned = true;
    } else if (self) {
        thread_free(self);
    }
}

static void on_thread_exit(void *unused)
{
    (void)unused;
    if (current) {
        current->depth = 0; /* pthread_exit() may come in the middle of a call */
    }
    leave();
}

/* The parent keeps writing to its ring. Calls that the child inherits halfway are the parent's. */
void thread_after_fork(void)
{
    for (size_t i = 0; current && i < current->depth; i++) {
        current->calls[i].recorded = false;
    }
    current = NULL;
}

static void find_stack(struct thread *self)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0) {
            self->stack_bottom = (uintptr_t)bottom;
            self->stack_top = (uintptr_t)bottom + size;
        }
        pthread_attr_destroy(&attributes);
    }
}

static struct ring *claim_ring(struct session *session)
{
    for (uint32_t i = 0; i < MAX_RINGS; i++) {
        struct ring *ring = &session->rings[i];
        uint32_t state = RING_FREE;
        if (ring->state != RING_FREE ||
            !atomic_compare_exchange_strong(&ring->state, &state, RING_CLAIMED)) {
            continue;
        }
        ring->pid = getpid();
        ring->tid = gettid();
        prctl(PR_GET_NAME, ring->name);
        /* It is free. Trying, unlike locking, puts it in no order with the program's locks. */
        (void)pthread_mutex_trylock(&ring->alive);
        uint32_t seen = session->n_rings;
        while (seen <= i && !atomic_compare_exchange_weak(&session->n_rings, &seen, i + 1)) {
        }
        ring->state = RING_LIVE; /* the collector now reads all of the above */
        return ring;
    }
    return NULL;
}

/* Needs the lock. */
static struct thread *join(struct link *link)
{
    struct thread *self =
        mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (self == MAP_FAILED) {
        return NULL;
    }
    /* Threads that have just ended still hold rings, until the collector has emptied them. */
    uint64_t deadline = session_now() + (link->session->lossless ? LOSSLESS_PATIENCE_NS : 0);
    while (!(self->ring = claim_ring(link->session))) {
        if (session_now() > deadline || !collector_lives(link->session)) {
            munmap(self, sizeof *self);
            return NULL;
        }
        wait_for_collector();
    }
    self->link = link;
    self->session = link->session;
    link->references++;
    find_stack(self);
    link->session->no_unwinder = !unwind_init();
    has_exit_key = has_exit_key || pthread_key_create(&exit_key, on_thread_exit) == 0;
    if (has_exit_key) {
        pthread_setspecific(exit_key, self);
    }
    return self;
}

static struct thread *change_session(void)
{
    if (changing || (current && current->busy)) {
        return NULL;
    }
    changing = true;
    leave();
    if (tracer_lock()) {
        control_poll();
        if (active && !(current = join(active))) {
            active->session->lost++;
        }
        tracer_unlock();
    }
    changing = false;
    return current;
}

struct thread *thread_enter(void)
{
    struct thread *self = current;
    if (!self || self->link != atomic_load_explicit(&active, memory_order_relaxed) ||
        atomic_load_explicit(&self->session->stopped, memory_order_relaxed)) {
        self = change_session();
    } else if (self->busy) {
        self->session->lost++;
        return NULL;
    }
    if (self) {
        thread_set_busy(self, true);
    }
    return self;
}
