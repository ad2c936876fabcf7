/* Joins a collector's session, and lets go of it. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "preload.h"

enum { HANDOVER_SECONDS = 2 };

struct link *_Atomic active;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static THREAD_LOCAL volatile bool locking;
static THREAD_LOCAL int cancel_state;

bool tracer_lock(void)
{
    if (locking) {
        return false;
    }
    locking = true;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* we add no such points */
    pthread_mutex_lock(&lock);
    return true;
}

void tracer_unlock(void)
{
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancel_state, NULL);
    locking = false;
}

/* Another thread may have held the lock, and is not in the child. */
static void after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    thread_after_fork();
    control_after_fork();
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

/* A process of another user cannot open the collector's descriptors, so it is sent one. */
static int receive_descriptor(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct timeval patience = {.tv_sec = HANDOVER_SECONDS};
    int fd = -1, peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (peer < 0) {
        return -1;
    }
    memcpy(address.sun_path, path, strnlen(path, sizeof address.sun_path - 1));
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);

    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    errno = EPROTO;
    if (connect(peer, (struct sockaddr *)&address, sizeof address) == 0 &&
        TEMP_FAILURE_RETRY(recvmsg(peer, &message, MSG_CMSG_CLOEXEC)) == 1 &&
        message.msg_controllen >= CMSG_LEN(sizeof fd)) {
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    }
    int error = errno;
    close(peer);
    errno = error;
    return fd;
}

static struct session *map_session(const char *name)
{
    char *path;
    uint64_t token = strtoull(name, &path, 16), found = 0;
    struct stat file;
    errno = EINVAL;
    if (*path++ != ':' || stat(path, &file) ||
        (!S_ISSOCK(file.st_mode) && file.st_size != sizeof(struct session))) {
        return NULL;
    }
    int fd = S_ISSOCK(file.st_mode) ? receive_descriptor(path) : open(path, O_RDWR | O_CLOEXEC);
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
