/* Gives each thread a ring in the active session. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "preload.h"

#define RING_PATIENCE_NS UINT64_C(100000000)
#define RING_RETRY_NS UINT64_C(10000000000)
/* The kernel maps nothing else this close to the main thread's stack. */
#define MAIN_STACK_GAP ((uintptr_t)128 << 20)

extern void *__libc_stack_end;

/* This key holds each thread's state. edl/host_thread.h says why __thread cannot be used. */
static pthread_key_t key;
static atomic_bool has_key;

static struct thread *current(void)
{
    return has_key ? pthread_getspecific(key) : NULL;
}

void thread_set_busy(struct thread *self, struct mark *mark)
{
    if (mark) {
        mark->itself = mark;
    }
    atomic_signal_fence(memory_order_seq_cst);
    self->busy = mark;
    atomic_signal_fence(memory_order_seq_cst);
}

void thread_start_delay(struct thread *self)
{
    self->delayed_since = self->delayed_since ? self->delayed_since : session_now();
}

/* Frees a thread's state. Needs the lock, and must run on that same thread, which holds the ring's
 * mutex. */
static void release(void *thread)
{
    struct thread *self = thread;
    /* The mutex is unlocked first, because the kernel's list of robust mutexes points into the
     * session, which may be unmapped below. */
    pthread_mutex_unlock(&self->ring->alive);
    munmap(self->ring_bytes, RING_BYTES);
    link_release(self->link);
    munmap(self, sizeof *self);
}

void thread_free(struct thread *self)
{
    tracer_locked(release, self);
}

static void on_thread_exit(void *thread)
{
    struct thread *self = thread;
    if (self->is_in_own_process) {
        thread_free(self);
    }
}

/* Drops the inherited state in a forked child. The parent keeps writing to that ring, and the calls
 * that were in progress at the fork are the parent's to record. */
void thread_after_fork(void)
{
    struct thread *self = current();
    if (self) {
        for (size_t i = 0; i < self->depth; i++) {
            self->calls[i].recorded = false;
        }
        pthread_setspecific(key, NULL);
    }
}

/* Finds the bounds of the thread's stack. For the main thread they are estimated, because
 * pthread_getattr_np() would open a file. */
static void find_stack(struct thread *self)
{
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (self->ring->tid == self->ring->pid) {
        self->stack_top = (uintptr_t)__libc_stack_end;
        self->stack_bottom = self->stack_top - MAIN_STACK_GAP;
    } else if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0) {
            self->stack_bottom = (uintptr_t)bottom;
            self->stack_top = (uintptr_t)bottom + size;
        }
        pthread_attr_destroy(&attributes);
    }
}

/* Maps the bytes of ring `index`, although the tracer keeps no descriptor for the session. mremap()
 * with an old size of 0 maps the same shared memory again from that place on, and may reach past
 * the old mapping's end. So this hops along the file, and keeps only the last ring of each hop. */
static unsigned char *map_ring(struct session *session, size_t index)
{
    enum { LONGEST_HOP = 8 }; /* in rings; short hops stay within a limit on the address space */
    unsigned char *from = session->first_ring_bytes;
    for (bool is_ours = false;; is_ours = true) {
        size_t hop = index < LONGEST_HOP ? index : LONGEST_HOP;
        unsigned char *wider = mremap(from, 0, (hop + 1) * RING_BYTES, MREMAP_MAYMOVE);
        if (is_ours) {
            munmap(from, RING_BYTES);
        }
        if (wider == MAP_FAILED) {
            return NULL;
        }
        if (hop) {
            munmap(wider, hop * RING_BYTES);
        }
        from = wider + hop * RING_BYTES;
        index -= hop;
        if (!index) {
            return from;
        }
    }
}

static struct ring *claim_free_ring(struct session *session)
{
    for (struct ring *ring = session->rings; ring < session->rings + MAX_RINGS; ring++) {
        uint32_t state = RING_FREE;
        if (ring->state == RING_FREE &&
            atomic_compare_exchange_strong(&ring->state, &state, RING_CLAIMED)) {
            return ring;
        }
    }
    return NULL;
}

/* Claims a free ring, and may wait for one: threads that have just ended hold their rings until the
 * collector has emptied them. If a wait brings none, all rings are in use, so no thread waits again
 * for a while. */
static struct ring *claim_ring(struct session *session)
{
    static uint64_t no_wait_before;
    uint64_t start = session_now();
    struct ring *ring = claim_free_ring(session);
    while (!ring && session->patience_ns && start > no_wait_before && collector_lives(session)) {
        wait_for_collector();
        ring = claim_free_ring(session);
        if (!ring && session_now() - start > RING_PATIENCE_NS) {
            no_wait_before = start + RING_RETRY_NS;
        }
    }
    return ring;
}

static void open_ring(struct session *session, struct ring *ring)
{
    uint32_t index = (uint32_t)(ring - session->rings), seen = session->n_rings;
    ring->pid = getpid();
    ring->tid = gettid();
    prctl(PR_GET_NAME, ring->name);
    session_init_mutex(&ring->alive);
    /* The mutex is free. A trylock, unlike a lock, sets up no lock order with the program's
     * locks. */
    (void)pthread_mutex_trylock(&ring->alive);
    while (seen <= index && !atomic_compare_exchange_weak(&session->n_rings, &seen, index + 1)) {
    }
    ring->state = RING_LIVE; /* the collector now reads all of the above */
}

/* Gives the calling thread its state and a ring in the link's session, if it can. Needs the
 * lock. */
static void join(struct link *link, struct mark *mark)
{
    struct session *session = link->session;
    has_key = has_key || pthread_key_create(&key, on_thread_exit) == 0;
    struct ring *ring = has_key ? claim_ring(session) : NULL;
    if (!ring) {
        return;
    }
    unsigned char *bytes = map_ring(session, (size_t)(ring - session->rings));
    struct thread *self =
        mmap(NULL, sizeof *self, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!bytes || self == MAP_FAILED || pthread_setspecific(key, self)) {
        if (bytes) {
            munmap(bytes, RING_BYTES);
        }
        if (self != MAP_FAILED) {
            munmap(self, sizeof *self);
        }
        ring->state = RING_FREE;
        return;
    }
    open_ring(session, ring);
    self->link = link;
    self->session = session;
    self->ring = ring;
    self->ring_bytes = bytes;
    self->is_in_own_process = true;
    madvise(&self->is_in_own_process, PAGE_BYTES, MADV_WIPEONFORK);
    thread_set_busy(self, mark);
    link->references++;
    find_stack(self);
}

static void change_session(void *mark)
{
    struct thread *before = current();
    if (before) {
        pthread_setspecific(key, NULL);
        before->orphaned = true;
        if (!before->depth) {
            release(before);
        }
    }
    control_poll();
    if (active) {
        join(active, mark);
    }
}

/* Returns whether a signal handler has jumped out of the tracer, and is not merely interrupting it.
 * After a jump, the frame with the thread's busy marker is gone or has been overwritten. */
__attribute__((noinline, no_sanitize("address", "thread"))) static bool
was_jumped_out_of(const struct thread *self, const struct mark *mark)
{
    stack_t alternate;
    uintptr_t busy = (uintptr_t)self->busy;
    return memory_on_stack(self, mark, 1) && self->stack_bottom <= busy && busy < self->stack_top &&
           (busy <= (uintptr_t)mark || self->busy->itself != self->busy) &&
           !sigaltstack(NULL, &alternate) && !(alternate.ss_flags & SS_ONSTACK);
}

/* A signal handler may make a call at any point, so the thread is marked as busy before the rest of
 * its state is used. */
struct thread *thread_enter(struct mark *mark)
{
    struct thread *self = current();
    if (self && !self->is_in_own_process) {
        link_after_fork();
        self = NULL;
    }
    if (self) {
        bool was_busy = self->busy;
        if (was_busy && !was_jumped_out_of(self, mark)) {
            return NULL;
        }
        thread_set_busy(self, mark);
        if (was_busy) { /* the jump may have left the calls or the stack cache half updated */
            self->depth = 0;
            stack_forget_all(&self->stacks);
        }
        if (self->link == atomic_load_explicit(&active, memory_order_relaxed) &&
            !atomic_load_explicit(&self->session->stopped, memory_order_relaxed)) {
            return self;
        }
    }
    if (tracer_locked(change_session, mark)) {
        return current();
    }
    if (self) {
        thread_set_busy(self, NULL);
    }
    return NULL;
}

void thread_count_loss(void)
{
    struct thread *self = current();
    if (self) {
        self->session->lost++;
    } else if (tracer_lock()) {
        if (active) {
            active->session->lost++;
        }
        tracer_unlock();
    }
}
