/* Joins a collector's session, and leaves it. */
#include <stdlib.h>
#include <sys/mman.h>

#include "preload.h"

struct link *_Atomic active;

/* Resets the tracer in a forked child. The lock too is reset, since a thread that does not exist in
 * the child may have held it. */
void link_after_fork(void)
{
    tracer_lock_after_fork();
    thread_after_fork();
    control_after_fork();
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, link_after_fork);
}

static struct session *map_session(const char *name)
{
    char *ways;
    uint64_t token = strtoull(name, &ways, 16);
    errno = EINVAL;
    return *ways == ':' ? shared_memory_map(token, ways + 1, sizeof(struct session)) : NULL;
}

int link_open(const char *name)
{
    static uint64_t serial;
    if (active && collector_lives(active->session)) {
        return EBUSY;
    }
    link_close();
    struct session *session = map_session(name);
    if (!session) {
        return errno ? errno : EINVAL;
    }
    struct link *link =
        mmap(NULL, sizeof *link, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (link == MAP_FAILED) {
        munmap(session, sizeof *session);
        return ENOMEM;
    }
    link->session = session;
    link->serial = ++serial;
    link->references = 1;
    session->n_processes++;
    session->n_hosts += urts_loaded() ? 1 : 0;
    active = link;
    return 0;
}

void link_close(void)
{
    struct link *link = active;
    active = NULL;
    injected = false;
    patch_undo();
    ocalls_unpatched();
    if (link) {
        link_release(link);
    }
}

void link_release(struct link *link)
{
    if (--link->references == 0) {
        munmap(link->session, sizeof *link->session);
        munmap(link, sizeof *link);
    }
}
