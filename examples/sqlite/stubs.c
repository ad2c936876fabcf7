/* Defines the rest of what Debian's SQLite needs from glibc. Intel's SDK lacks these functions, and
 * the embedded simulator would bind them to the host's own, which no OCall would show. */
#include <errno.h>
#include <stddef.h>

/* No stub reads its arguments, so each is defined without them. */
#define STUB(type, name, result)                                                                   \
    type name(void)                                                                                \
    {                                                                                              \
        return result;                                                                             \
    }

static int unsupported(void)
{
    errno = ENOSYS;
    return -1;
}

/* Without these there are no temporary files, no WAL mode and no relative paths. */
STUB(int, access, unsupported())
STUB(int, fchmod, unsupported())
STUB(int, fchown, unsupported())
STUB(int, mkdir, unsupported())
STUB(int, rmdir, unsupported())
STUB(int, utime, unsupported())
STUB(long, readlink, unsupported())
STUB(long, mmap64, unsupported())
STUB(long, mremap, unsupported())
STUB(int, munmap, unsupported())
STUB(long, sysconf, unsupported())
STUB(int, geteuid, unsupported())
STUB(char *, getcwd, NULL)
STUB(char *, getenv, NULL)

/* There is no clock. */
STUB(long, time, unsupported())
STUB(int, gettimeofday, unsupported())
STUB(void *, localtime_r, NULL)
STUB(unsigned, sleep, 0)
STUB(int, usleep, 0)

/* No extension can be loaded. */
STUB(void *, dlopen, NULL)
STUB(void *, dlsym, NULL)
STUB(char *, dlerror, NULL)
STUB(int, dlclose, 0)

/* The program enters the enclave on one thread only, so a mutex has nothing to do. */
STUB(int, pthread_create, EAGAIN)
STUB(int, pthread_join, EINVAL)
STUB(int, pthread_mutex_init, 0)
STUB(int, pthread_mutex_destroy, 0)
STUB(int, pthread_mutex_lock, 0)
STUB(int, pthread_mutex_trylock, 0)
STUB(int, pthread_mutex_unlock, 0)
STUB(int, pthread_mutexattr_init, 0)
STUB(int, pthread_mutexattr_settype, 0)
STUB(int, pthread_mutexattr_destroy, 0)

char *strchrnul(const char *text, int wanted)
{
    while (*text && *text != (char)wanted) {
        text++;
    }
    return (char *)text;
}
