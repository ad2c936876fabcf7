/* Tells sharing.c of each fork. fork() runs the handlers of pthread_atfork(), but _Fork() and
 * clone() do not, so this file wraps those two. */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

#include "host.h"

#define EXPORT __attribute__((visibility("default")))

static pid_t (*next_fork)(void);
static __typeof__(clone) *next_clone;

/* Looks up libc's functions at load time, because a signal handler may call either wrapper and
 * dlsym() is not safe there. */
__attribute__((constructor)) static void find_libc_functions(void)
{
    next_fork = (pid_t(*)(void))dlsym(RTLD_NEXT, "_Fork");
    next_clone = (__typeof__(clone) *)dlsym(RTLD_NEXT, "clone");
    (void)dlerror();
}

void forks_watch(void)
{
    pthread_atfork(sharing_before_fork, sharing_in_parent, sharing_in_child);
}

static int in_parent(int child)
{
    int saved = errno;
    sharing_in_parent();
    errno = saved;
    return child;
}

EXPORT pid_t _Fork(void)
{
    if (!next_fork) {
        find_libc_functions();
    }
    sharing_before_fork();
    pid_t child = next_fork();
    if (child) {
        return in_parent(child);
    }
    sharing_in_child();
    return 0;
}

struct start {
    int (*function)(void *);
    void *argument;
};

static int start_child(void *given)
{
    const struct start *start = given; /* it lies in the child's copy of the parent's stack */
    sharing_in_child();
    return start->function(start->argument);
}

EXPORT int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
    va_list more;
    va_start(more, argument);
    void *parent_id = va_arg(more, void *), *tls = va_arg(more, void *);
    void *child_id = va_arg(more, void *);
    va_end(more);
    if (!next_clone) {
        find_libc_functions();
    }
    if (flags & (CLONE_VM | CLONE_SETTLS) || !function) {
        return next_clone(function, stack, flags, argument, parent_id, tls, child_id);
    }
    sharing_before_fork();
    struct start start = {function, argument};
    return in_parent(next_clone(start_child, stack, flags, &start, parent_id, tls, child_id));
}
