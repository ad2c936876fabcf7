/* The host's side of the OCalls. Each makes the system call that it is named after. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sqlite_u.h"

_Static_assert(sizeof(struct file_status) == sizeof(struct stat), "files.h must fit this system");
_Static_assert(sizeof(struct file_lock) == sizeof(struct flock), "files.h must fit this system");

int ocall_open(const char *path, int flags, unsigned mode)
{
    return open(path, flags, mode);
}

int ocall_close(int fd)
{
    return close(fd);
}

int64_t ocall_lseek(int fd, int64_t offset, int whence)
{
    return lseek(fd, offset, whence);
}

int64_t ocall_read(int fd, void *bytes, size_t size)
{
    return read(fd, bytes, size);
}

int64_t ocall_write(int fd, const void *bytes, size_t size)
{
    return write(fd, bytes, size);
}

int ocall_ftruncate(int fd, int64_t length)
{
    return ftruncate(fd, length);
}

int ocall_fsync(int fd)
{
    return fsync(fd);
}

int ocall_fcntl(int fd, int command, struct file_lock *lock)
{
    return fcntl(fd, command, lock);
}

int ocall_unlink(const char *path)
{
    return unlink(path);
}

int ocall_stat(const char *path, struct file_status *info)
{
    return stat(path, (struct stat *)info);
}

int ocall_fstat(int fd, struct file_status *info)
{
    return fstat(fd, (struct stat *)info);
}

int ocall_getpid(void)
{
    return getpid();
}

void ocall_print(const char *line)
{
    puts(line);
}
