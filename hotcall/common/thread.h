/* The runtime's own threads. */
#ifndef HOTCALL_THREAD_H
#define HOTCALL_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* The program's signals are for its own threads. Faults are the SDK's to handle. */
static inline bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool has_started = !pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

#endif
