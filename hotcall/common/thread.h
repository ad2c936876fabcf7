/* Starts the runtime's and the engine's own threads. */
#ifndef HOTCALL_THREAD_H
#define HOTCALL_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Blocks this thread's signals, and saves the previous mask in `before`. The signals that a thread
 * brings on itself stay as they are: the SDK must handle faults, and an OCall that writes to a
 * closed pipe, or uses the terminal from the background, must end or stop the program on whichever
 * thread it runs. */
static inline void block_signals(sigset_t *before)
{
    static const int own[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL, SIGTRAP,
                              SIGPIPE, SIGXFSZ, SIGTTIN, SIGTTOU};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof own / sizeof *own; i++) {
        sigdelset(&blocked, own[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

/* Starts a thread with signals blocked, so that the program's signals go to its own threads. */
static inline bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t before;
    block_signals(&before);
    bool has_started = !pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

#endif
