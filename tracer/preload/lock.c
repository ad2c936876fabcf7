/* The lock for everything off the hot path. Its holder takes no signal and cannot be cancelled. The
 * holder may also run on the tracer's own stack, since the program's may be a small coroutine's. */
#include <signal.h>

#include "preload.h"

enum { SPARE_STACK_BYTES = 256 << 10 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static const void *_Atomic holder;
static sigset_t holders_signals;
static int holders_cancel_state;
static _Alignas(16) char spare_stack[SPARE_STACK_BYTES];

/* Blocks all signals but faults: the kernel kills a thread that faults with that signal blocked. */
static void block_signals(sigset_t *before)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

bool tracer_lock(void)
{
    sigset_t signals;
    if (holder == host_thread()) {
        return false;
    }
    block_signals(&signals);
    pthread_mutex_lock(&mutex);
    holder = host_thread();
    holders_signals = signals;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holders_cancel_state);
    return true;
}

void tracer_unlock(void)
{
    sigset_t signals = holders_signals;
    pthread_setcancelstate(holders_cancel_state, NULL);
    holder = NULL;
    pthread_mutex_unlock(&mutex);
    pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

void tracer_lock_after_fork(void)
{
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    holder = NULL;
}

/* Calls work(argument) on the stack that ends at `top`. swapcontext() would make AddressSanitizer
 * print a warning on the program's standard error. */
void call_on_stack(void *argument, void (*work)(void *), void *top);
__asm__(".pushsection .text\n"
        "call_on_stack:\n"
        "    .cfi_startproc\n"
        "    push %rbp\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp\n"
        "    .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp\n"
        "    call *%rsi\n"
        "    leave\n"
        "    .cfi_def_cfa %rsp, 8\n"
        "    ret\n"
        "    .cfi_endproc\n"
        ".popsection\n");

bool tracer_locked(void (*work)(void *), void *argument)
{
    if (!tracer_lock()) {
        return false;
    }
    call_on_stack(argument, work, spare_stack + sizeof spare_stack);
    tracer_unlock();
    return true;
}
