/* Joins the collector's session, and gives each thread a ring. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload.h"

struct session *session;

static __thread __attribute__((tls_model("initial-exec"))) struct thread *current;
static __thread __attribute__((tls_model("initial-exec"))) bool claiming;
/* A ring's state is kept for the next thread that gets the ring, so thread churn leaks nothing. */
static struct thread *threads[MAX_RINGS];

/* The parent keeps writing to its ring. Calls that the child inherits halfway are the parent's. */
static void leave_ring_to_parent(void)
{
    if (current) {
        for (size_t i = 0; i < MAX_NESTING; i++) {
            current->calls[i].recorded = false;
        }
        threads[current->ring - session->rings] = NULL;
    }
    current = NULL;
}

static struct session *map_session(const char *name)
{
    char *path;
    uint64_t token = strtoull(name, &path, 16), found = 0;
    struct stat file;
    if (*path++ != ':' || stat(path, &file) || file.st_size != sizeof(struct session)) {
        return NULL;
    }
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0) {
        return NULL;
    }
    void *memory = MAP_FAILED;
    if (pread(fd, &found, sizeof found, 0) == sizeof found && found == token) {
        memory = mmap(NULL, sizeof(struct session), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    }
    close(fd);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    madvise(memory, sizeof(struct session), MADV_DONTDUMP); /* keep it out of core files */
    return memory;
}

static void join(void)
{
    const char *name = getenv(SESSION_VARIABLE);
    session = name ? map_session(name) : NULL;
    if (session) {
        session->n_processes++;
        pthread_atfork(NULL, NULL, leave_ring_to_parent);
    }
}

/* At start-up, before a daemon can drop its rights. A constructor that runs earlier than this one
 * may already create an enclave, so the hooks call it too. */
__attribute__((constructor)) void session_join(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, join);
    errno = saved;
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

static struct thread *occupy(size_t index)
{
    struct ring *ring = &session->rings[index];
    if (!threads[index]) {
        void *memory = mmap(NULL, sizeof(struct thread), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED) {
            ring->state = RING_FREE;
            return NULL;
        }
        threads[index] = memory;
    }
    struct thread *self = memset(threads[index], 0, sizeof *self);
    self->ring = ring;
    find_stack(self);
    ring->pid = getpid();
    ring->tid = gettid();
    prctl(PR_GET_NAME, ring->name);
    pthread_mutex_lock(&ring->alive);
    uint32_t seen = session->n_rings;
    while (seen <= index && !atomic_compare_exchange_weak(&session->n_rings, &seen, index + 1)) {
    }
    ring->state = RING_LIVE; /* the collector now reads all of the above */
    return self;
}

static struct thread *claim(void)
{
    for (size_t i = 0; i < MAX_RINGS; i++) {
        uint32_t state = RING_FREE;
        if (session->rings[i].state == RING_FREE &&
            atomic_compare_exchange_strong(&session->rings[i].state, &state, RING_CLAIMED)) {
            return occupy(i);
        }
    }
    return NULL;
}

struct thread *thread_self(void)
{
    if (!current && !claiming) {
        claiming = true;
        stack_init();
        current = claim();
        claiming = false;
    }
    return current;
}
