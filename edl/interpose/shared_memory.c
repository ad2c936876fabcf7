/* Maps the memory that a process shares with the callfold command that watches it. No file
 * descriptor stays open afterwards. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "interpose.h"

enum { HANDOVER_SECONDS = 10 };

/* Receives the memory's descriptor from callfold's socket, or returns -1. This serves a process of
 * another user or in another namespace, which cannot open the file itself. */
static int receive_descriptor(const struct sockaddr_un *address, socklen_t length)
{
    struct timeval patience = {.tv_sec = HANDOVER_SECONDS};
    int fd = -1, peer = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (peer < 0) {
        return -1;
    }
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(peer, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);

    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    errno = EPROTO;
    if (connect(peer, (const struct sockaddr *)address, length) == 0 &&
        TEMP_FAILURE_RETRY(recvmsg(peer, &message, MSG_CMSG_CLOEXEC)) == 1 &&
        message.msg_controllen >= CMSG_LEN(sizeof fd)) {
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)control), sizeof fd);
    }
    int error = errno;
    close(peer);
    errno = error;
    return fd;
}

static int open_path(const char *name, size_t length)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char *path = address.sun_path;
    struct stat file;
    if (length >= sizeof address.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(path, name, length);
    if (*path == '@') {
        *path = '\0';
    } else if (stat(path, &file)) {
        return -1;
    }
    if (!*path || S_ISSOCK(file.st_mode)) {
        return receive_descriptor(&address, offsetof(struct sockaddr_un, sun_path) + length);
    }
    /* Once callfold has ended, its pid may be reused, and a path under /proc may then lead to any
     * file of another process. So only a regular file that has no name is opened. */
    errno = EINVAL;
    return S_ISREG(file.st_mode) && !file.st_nlink ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

static void *map(int fd, uint64_t token, size_t size)
{
    uint64_t found;
    struct stat file;
    errno = EINVAL;
    if (pread(fd, &found, sizeof found, 0) != sizeof found || found != token || fstat(fd, &file)) {
        return NULL;
    }
    size = size ? size : (size_t)file.st_size;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    madvise(memory, size, MADV_DONTDUMP); /* keep it out of core files */
    return memory;
}

void *shared_memory_map(uint64_t token, const char *paths, size_t size)
{
    void *memory = NULL;
    errno = EINVAL;
    for (size_t length; *paths && !memory; paths += length + (paths[length] ? 1 : 0)) {
        length = strcspn(paths, " ");
        int fd = open_path(paths, length);
        if (fd >= 0) {
            memory = map(fd, token, size);
            int error = errno;
            close(fd);
            errno = error;
        }
    }
    return memory;
}
