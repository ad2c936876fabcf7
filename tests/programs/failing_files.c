/* A preloaded library that prints each system call with effects on the files in $FAILING_FOLDER,
 * and makes some fail. Opening a database there starts the count anew, and its name says what
 * fails:
 *
 *     once-N.db   the Nth call with effects
 *     from-N.db   that call and every later one, which leaves the files as a crash would
 *     stat-N.db   each stat and fstat between that call and the next
 *
 * Calls without effects are neither printed nor counted, since the engine may make more of them. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_FDS = 1024 };

static bool watched[MAX_FDS];
static char database[PATH_MAX];
static const char *fault = "";
static long point, n_calls;

static bool begins_with(const char *text, const char *start)
{
    return start && *start && strncmp(text, start, strlen(start)) == 0;
}

static bool is_watched(int fd)
{
    return fd >= 0 && fd < MAX_FDS && watched[fd];
}

static bool is_in_folder(const char *path)
{
    return begins_with(path, getenv("FAILING_FOLDER"));
}

static void notice_database(const char *path)
{
    const char *suffix = strrchr(path, '.'), *number = strrchr(path, '-');
    if (suffix && number && strcmp(suffix, ".db") == 0 && strcmp(path, database) != 0) {
        snprintf(database, sizeof database, "%s", path);
        fault = strrchr(database, '/') + 1;
        point = strtol(number + 1, NULL, 10);
        n_calls = 0;
        printf("> %s\n", fault);
    }
}

/* Counts and prints a call. Its errno varies with the point, so that a stale one shows. */
static bool fails(const char *name, long detail)
{
    static const int errors[] = {EIO, ENOSPC, EDQUOT};
    n_calls++;
    bool is_failing = (begins_with(fault, "once") && n_calls == point) ||
                      (begins_with(fault, "from") && n_calls >= point);
    int saved = errno;
    printf("* %s %ld%s\n", name, detail, is_failing ? " fails" : "");
    errno = is_failing ? errors[n_calls % 3] : saved;
    return is_failing;
}

static bool question_fails(void)
{
    if (!begins_with(fault, "stat") || n_calls != point) {
        return false;
    }
    errno = ESTALE;
    return true;
}

static long checksum(const unsigned char *bytes, size_t size)
{
    unsigned sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum = 31 * sum + bytes[i];
    }
    return sum;
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    unsigned mode = va_arg(arguments, unsigned);
    va_end(arguments);
    if (!is_in_folder(path)) {
        /* With the same seed, SQLite writes the same journals in every run. */
        return (int)syscall(SYS_open, strcmp(path, "/dev/urandom") ? path : "/dev/zero", flags,
                            mode);
    }
    notice_database(path);
    int fd = fails("open", flags) ? -1 : (int)syscall(SYS_open, path, flags, mode);
    if (fd >= 0 && fd < MAX_FDS) {
        watched[fd] = true;
    }
    return fd;
}

/* As in Linux, the descriptor is closed even if the call fails. */
int close(int fd)
{
    int result = (int)syscall(SYS_close, fd);
    if (!is_watched(fd)) {
        return result;
    }
    watched[fd] = false;
    return fails("close", 0) ? -1 : result;
}

off_t lseek(int fd, off_t offset, int whence)
{
    return is_watched(fd) && fails("lseek", offset) ? -1 : syscall(SYS_lseek, fd, offset, whence);
}

ssize_t read(int fd, void *bytes, size_t size)
{
    return is_watched(fd) && fails("read", (long)size) ? -1 : syscall(SYS_read, fd, bytes, size);
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    bool is_failing = is_watched(fd) && fails("write", checksum(bytes, size));
    return is_failing ? -1 : syscall(SYS_write, fd, bytes, size);
}

int ftruncate(int fd, off_t length)
{
    bool is_failing = is_watched(fd) && fails("ftruncate", length);
    return is_failing ? -1 : (int)syscall(SYS_ftruncate, fd, length);
}

/* Waiting for the disk would only slow the tests down. */
int fsync(int fd)
{
    return is_watched(fd) && fails("fsync", 0) ? -1 : 0;
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    struct flock *lock = va_arg(arguments, struct flock *);
    va_end(arguments);
    bool is_failing = is_watched(fd) && fails("fcntl", lock->l_start + lock->l_type);
    return is_failing ? -1 : (int)syscall(SYS_fcntl, fd, command, lock);
}

int unlink(const char *path)
{
    return is_in_folder(path) && fails("unlink", 0) ? -1 : (int)syscall(SYS_unlink, path);
}

int stat(const char *path, struct stat *status)
{
    bool is_failing = begins_with(path, database) && question_fails();
    return is_failing ? -1 : (int)syscall(SYS_stat, path, status);
}

int fstat(int fd, struct stat *status)
{
    return is_watched(fd) && question_fails() ? -1 : (int)syscall(SYS_fstat, fd, status);
}
