/* The library that the injection tests load. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static __thread int depth; /* crashes on a thread that is inside Intel's simulated enclave */
static _Atomic int calls;

/* Takes an arena's lock, and spoils what the thread must get back. Returns the count of calls. */
int count(const char *argument)
{
    char *volatile block = malloc(100000);
    (void)argument;
    free(block);
    depth++;
    if (__builtin_cpu_supports("avx")) {
        __asm__ volatile("vzeroall");
    }
    __builtin_ia32_ldmxcsr(0x1F80);
    errno = EDOM;
    return ++calls;
}

int number(const char *argument)
{
    return (int)strtol(argument, NULL, 10);
}

int nap(const char *argument)
{
    usleep(1000);
    return count(argument);
}

/* Opens a FIFO, and returns when its writer has closed it. */
int hold(const char *fifo)
{
    char byte;
    int fd = open(fifo, O_RDONLY);
    while (read(fd, &byte, 1) > 0) {
    }
    close(fd);
    return count(fifo);
}

int replace(const char *program)
{
    return execl(program, program, NULL);
}
