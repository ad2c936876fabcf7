/* Defines the system calls that SQLite's own Unix layer makes, under the names that Debian's build
 * of it uses. Each leaves the enclave by an OCall, as in a first port. */
#include <errno.h>
#include <stdarg.h>

#include "sqlite_t.h"

enum { FROM_START = 0, LOCK_TEST = 5, LOCK_SET = 6 }; /* SEEK_SET, F_GETLK and F_SETLK */

static int fail_with(int error)
{
    errno = error;
    return -1;
}

/* Returns what an OCall returned, or fails if it could not be made. */
#define RETURN_OCALL(type, ocall, ...)                                                             \
    type result;                                                                                   \
    return ocall(&result, ##__VA_ARGS__) == SGX_SUCCESS ? result : fail_with(EIO)

int open64(const char *path, int flags, unsigned mode)
{
    RETURN_OCALL(int, ocall_open, path, flags, mode);
}

int close(int fd)
{
    RETURN_OCALL(int, ocall_close, fd);
}

static int64_t seek(int fd, int64_t offset)
{
    RETURN_OCALL(int64_t, ocall_lseek, fd, offset, FROM_START);
}

int64_t read(int fd, void *bytes, size_t size)
{
    RETURN_OCALL(int64_t, ocall_read, fd, bytes, size);
}

int64_t write(int fd, const void *bytes, size_t size)
{
    RETURN_OCALL(int64_t, ocall_write, fd, bytes, size);
}

/* These two do what SQLite itself does when it is compiled without pread and pwrite. */
int64_t pread64(int fd, void *bytes, size_t size, int64_t offset)
{
    return seek(fd, offset) < 0 ? -1 : read(fd, bytes, size);
}

int64_t pwrite64(int fd, const void *bytes, size_t size, int64_t offset)
{
    return seek(fd, offset) < 0 ? -1 : write(fd, bytes, size);
}

int ftruncate64(int fd, int64_t length)
{
    RETURN_OCALL(int, ocall_ftruncate, fd, length);
}

int fdatasync(int fd)
{
    RETURN_OCALL(int, ocall_fsync, fd);
}

int fcntl64(int fd, int command, ...)
{
    if (command != LOCK_TEST && command != LOCK_SET) {
        return fail_with(EINVAL);
    }
    va_list arguments;
    va_start(arguments, command);
    struct file_lock *lock = va_arg(arguments, struct file_lock *);
    va_end(arguments);
    /* SQLite never sets these, and they would show the host what was on the enclave's stack. */
    lock->padding = lock->pid = lock->more_padding = 0;
    RETURN_OCALL(int, ocall_fcntl, fd, command, lock);
}

int unlink(const char *path)
{
    RETURN_OCALL(int, ocall_unlink, path);
}

int stat64(const char *path, struct file_status *info)
{
    RETURN_OCALL(int, ocall_stat, path, info);
}

/* SQLite then sees no symbolic links, and leaves it to the host to follow them. */
int lstat64(const char *path, struct file_status *info)
{
    return stat64(path, info);
}

int fstat64(int fd, struct file_status *info)
{
    RETURN_OCALL(int, ocall_fstat, fd, info);
}

int getpid(void)
{
    RETURN_OCALL(int, ocall_getpid);
}
