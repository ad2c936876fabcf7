/* The three ways in which recording begins: at start-up, by doorbell, and by injection.
 *
 * The doorbell is a small file in /dev/shm that a dormant tracer maps. A recorder writes a
 * session's name into it and increments its counter, which every hook looks at. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload.h"

static const struct doorbell no_doorbell;
static char doorbell_path[64];
static bool launched; /* `callfold record` started the process, so it needs no doorbell */

const struct doorbell *_Atomic doorbell = &no_doorbell;
_Atomic uint64_t doorbell_answered;
atomic_bool injected;

static void start(void)
{
    const char *name = getenv(SESSION_VARIABLE);
    if (name && tracer_lock()) {
        launched = link_open(name) == 0;
        tracer_unlock();
    }
}

/* Joins the session at start-up, before a daemon can drop its rights. An earlier constructor may
 * already create an enclave, so the hooks call this too. */
__attribute__((constructor)) void control_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved = errno;
    pthread_once(&once, start);
    errno = saved;
}

/* Creates the doorbell. This happens when the first enclave is created, by which time a daemon has
 * forked and changed its user. */
void control_create_doorbell(void)
{
    if (launched || injected || doorbell != &no_doorbell) {
        return;
    }
    struct rlimit limit; /* a file that grows past this limit brings a SIGXFSZ */
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof no_doorbell) {
        return;
    }
    char path[sizeof doorbell_path];
    snprintf(path, sizeof path, "/dev/shm/callfold-%d", getpid());
    unlink(path);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) {
        return;
    }
    /* The mapping keeps the lock, which tells a recorder that the file is not a dead process's. */
    void *memory = MAP_FAILED;
    if (posix_fallocate(fd, 0, sizeof no_doorbell) == 0 && flock(fd, LOCK_SH) == 0) {
        memory = mmap(NULL, sizeof no_doorbell, PROT_READ, MAP_SHARED, fd, 0);
    }
    close(fd);
    if (memory == MAP_FAILED) {
        unlink(path);
        return;
    }
    memcpy(doorbell_path, path, sizeof path);
    doorbell = memory;
}

__attribute__((destructor)) static void remove_doorbell(void)
{
    if (*doorbell_path) {
        unlink(doorbell_path);
    }
}

void control_after_fork(void)
{
    if (doorbell != &no_doorbell) {
        munmap((void *)doorbell, sizeof no_doorbell);
    }
    doorbell = &no_doorbell;
    doorbell_answered = 0;
    *doorbell_path = '\0';
}

/* Leaves a session that has stopped, and joins one that the doorbell names. Needs the lock. */
void control_poll(void)
{
    if (active && active->session->stopped) {
        link_close(); /* this undoes the patches even if the recorder was killed */
    }
    uint64_t n_requests = doorbell->n_requests;
    if (!active && n_requests != doorbell_answered) {
        char name[sizeof doorbell->session + 1] = "";
        memcpy(name, doorbell->session, sizeof doorbell->session);
        doorbell_answered = n_requests;
        link_open(name);
    }
}

/* The injector makes the process call the next two functions at a safe point. Each returns 0 or an
 * errno value. */

EXPORT int callfold_attach(const char *name)
{
    uint64_t tables[MAX_KNOWN_TABLES];
    size_t n_tables = 0;
    void *ecall = urts_real(URTS_sgx_ecall);
    if (!ecall) {
        return ENOEXEC;
    }
    enclaves_describe_urts(ecall);
    if (!tracer_lock()) {
        return EBUSY; /* this very thread is waiting for another recorder */
    }
    int error = link_open(name);
    if (!error) {
        injected = true;
        error = hooks_patch() ? 0 : ENOEXEC;
        n_tables = active->session->n_tables;
        memcpy(tables, active->session->tables, sizeof tables);
        if (error) {
            link_close();
        }
    }
    tracer_unlock();
    for (size_t i = 0; !error && i < n_tables && i < MAX_KNOWN_TABLES; i++) {
        ocalls_watch((const struct urts_ocall_table *)tables[i], 0);
    }
    return error;
}

EXPORT int callfold_detach(const char *name)
{
    if (!tracer_lock()) {
        return EAGAIN;
    }
    if (active && active->session->token == strtoull(name, NULL, 16)) {
        link_close();
    }
    tracer_unlock();
    return 0;
}
