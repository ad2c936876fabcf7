/* The functions behind the OCalls. They print without a buffer, so that a crash loses nothing. */
#ifndef HOST_FUNCTIONS_H
#define HOST_FUNCTIONS_H

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/stat.h>

#include "../host.h"
#include "ocalls_u.h"

static int data_file;
static pid_t first_process;
static sem_t woken;
static void (*on_visit)(void);
static unsigned delay_us; /* say() takes this long */
static long seek_error;   /* seek() lands this far from where it should */
static int is_counting;   /* widen() has an effect, and so its answers differ */

void say(const char *text, long number)
{
    int saved = errno;
    if (delay_us) {
        usleep(delay_us);
    }
    dprintf(STDOUT_FILENO, "%s %ld\n", text, number);
    errno = saved;
}

void tick(void)
{
    say("tick", 0);
}

void dump(const char *label, const void *bytes, size_t size, const int *numbers, int n)
{
    unsigned sum = 0;
    for (size_t i = 0; bytes && i < size; i++) {
        sum = sum * 31 + ((const unsigned char *)bytes)[i];
    }
    for (int i = 0; numbers && i < n; i++) {
        sum = sum * 31 + (unsigned)numbers[i];
    }
    dprintf(STDOUT_FILENO, "'%s' %s %zu %s %d: %x\n", label ? label : "null",
            bytes ? "bytes" : "null", size, numbers ? "numbers" : "null", n, sum);
}

void set_errno(int number)
{
    errno = number;
}

void resize(long size)
{
    REQUIRE(!ftruncate(data_file, size));
}

int resize_now(long size)
{
    return ftruncate(data_file, size);
}

void wake_host(void)
{
    sem_post(&woken);
}

void leave(int code)
{
    exit(code);
}

/* A background job that uses its terminal is stopped only if these signals are not blocked. */
void say_if_stoppable(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    say("stoppable", !sigismember(&blocked, SIGTTIN) && !sigismember(&blocked, SIGTTOU));
}

/* The pattern has the bytes with which the engine fills a buffer before it asks ahead. */
int file_status(const char *path, struct status *found)
{
    struct stat real;
    if (stat(path, &real)) {
        return -1;
    }
    found->size = real.st_size;
    found->pattern[0] = 0xa5;
    found->pattern[1] = 0x5a;
    return 0;
}

int get_errno(void)
{
    return errno;
}

struct wide widen(double number, char *text, size_t size)
{
    static int n_calls;
    snprintf(text, size, "wide %d", is_counting ? n_calls++ : 0);
    struct wide wide;
    memset(&wide, 0, sizeof wide);
    wide.half = number / 2;
    wide.third = (long double)number / 3;
    wide.letter = 'w';
    return wide;
}

int is_child(void)
{
    return getpid() != first_process;
}

long seek(long offset, int whence)
{
    return lseek(data_file, offset + seek_error, whence);
}

long put(const char *text)
{
    return write(data_file, text, strlen(text));
}

int swap_errno(int number)
{
    int before = errno;
    errno = number;
    return before;
}

void visit(void)
{
    on_visit();
}

#endif
