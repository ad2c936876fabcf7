/* Runs the posted OCalls before a crash ends the process. An enclave's last words are often the
 * ones that matter.
 *
 * While a queue is open, the signals of a crash come here first. The handler flushes and closes the
 * queues, puts the program's own action back, and lets the signal happen again. It steps aside in
 * the same way before the program sets or reads one of those actions, so the program never sees it.
 * The next transition installs it again. */
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../../untrusted/undumped.h"
#include "ocalls.h"

#define EXPORT __attribute__((visibility("default")))

/* This is Linux's SS_AUTODISARM, which glibc does not define. Without it, a handler could not
 * withdraw the stack that it runs on. */
enum { DISARMS_ITSELF = INT32_MIN };

/* A stack for the handler, for a thread that has none of the program's. Its odd size lets the
 * handler tell it from the program's without thread-local storage. */
struct crash_stack {
    atomic_bool is_withdrawn;
    char bytes[256 * 1024 - 71];
};

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
enum { N_CRASH_SIGNALS = sizeof crash_signals / sizeof *crash_signals };

static struct lock guard; /* its holder may change the actions of those signals */
static atomic_bool was_ever_installed;
static struct {
    atomic_bool is_installed;
    struct sigaction programs;
} actions[NSIG];

static __typeof__(sigaction) *next_sigaction;
static __typeof__(signal) *next_signal, *next_sysv_signal;

__attribute__((constructor)) static void find_signal_functions(void)
{
    next_sigaction = (__typeof__(sigaction) *)dlsym(RTLD_NEXT, "sigaction");
    next_signal = (__typeof__(signal) *)dlsym(RTLD_NEXT, "signal");
    next_sysv_signal = (__typeof__(signal) *)dlsym(RTLD_NEXT, "__sysv_signal");
    (void)dlerror();
}

static void step_aside(int number)
{
    for (struct engine *engine = engines; engine; engine = engine->next) {
        watchdog_flush(engine);
    }
    next_sigaction(number, &actions[number].programs, NULL);
    actions[number].is_installed = false;
}

/* The program's own handler must not find a stack that the program never gave it. The kernel takes
 * `*stack` for the thread's when the running handler returns. */
static void withdraw_stack(stack_t *stack)
{
    if (stack->ss_size == sizeof(struct crash_stack)) {
        ((struct crash_stack *)stack->ss_sp)->is_withdrawn = true;
        *stack = (stack_t){.ss_flags = SS_DISABLE};
    }
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    bool has_lock = lock(&guard);
    step_aside(number);
    if (has_lock) {
        unlock(&guard);
    }
    withdraw_stack(&((ucontext_t *)context)->uc_stack);
    /* A fault happens again when its instruction does. Any other signal must be sent again. */
    if (info->si_code <= 0 || number == SIGTRAP) {
        syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
    }
    errno = saved;
}

static void install(int number)
{
    struct sigaction own = {.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART}, before;
    own.sa_sigaction = on_crash;
    /* No other handler may run on this thread, whose thread-local storage may be the enclave's. */
    sigfillset(&own.sa_mask);
    next_sigaction(number, NULL, &before);
    if (before.sa_sigaction != on_crash) { /* a child of vfork() may have cleared `is_installed` */
        actions[number].programs = before;
    }
    actions[number].is_installed = !next_sigaction(number, &own, NULL);
}

void crashes_open_queue(const struct engine *engine)
{
    if (load(&engine->posts->lock) & QUEUE_OPEN || !try_to_lock(&guard)) {
        return;
    }
    was_ever_installed = true;
    bool is_guarded = true;
    for (size_t i = 0; i < N_CRASH_SIGNALS; i++) {
        if (!actions[crash_signals[i]].is_installed) {
            install(crash_signals[i]);
        }
        is_guarded &= actions[crash_signals[i]].is_installed;
    }
    if (is_guarded) {
        __atomic_fetch_or(&engine->posts->lock, QUEUE_OPEN, __ATOMIC_RELEASE);
    }
    unlock(&guard);
}

/* Returns whether it took the guard, which the caller then holds until the action is set. */
static bool before_changing(int number)
{
    if (!next_sigaction) {
        find_signal_functions();
    }
    bool is_crash = false;
    for (size_t i = 0; was_ever_installed && i < N_CRASH_SIGNALS; i++) {
        is_crash |= number == crash_signals[i];
    }
    bool has_lock = is_crash && lock(&guard);
    if (is_crash && actions[number].is_installed) {
        step_aside(number);
    }
    return has_lock;
}

static void after_changing(bool has_lock)
{
    if (has_lock) {
        unlock(&guard);
    }
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved
EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    bool has_lock = before_changing(number);
    int result = next_sigaction(number, action, before);
    after_changing(has_lock);
    return result;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
    bool has_lock = before_changing(number);
    sighandler_t before = next_signal(number, handler);
    after_changing(has_lock);
    return before;
}

/* A program that is compiled as strict ISO C calls this in place of signal(). */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    bool has_lock = before_changing(number);
    sighandler_t before = next_sysv_signal(number, handler);
    after_changing(has_lock);
    return before;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

void crashes_prepare_thread(void)
{
    struct thread *thread = &this_thread;
    struct crash_stack *own = thread->crash_stack;
    if (own ? !own->is_withdrawn : thread->has_sought_crash_stack) {
        return;
    }
    thread->has_sought_crash_stack = true;
    stack_t stack;
    bool has_none = !sigaltstack(NULL, &stack) && stack.ss_flags & SS_DISABLE;
    if (has_none && !own) {
        own = thread->crash_stack = map_undumped(sizeof *own);
    }
    if (own) {
        own->is_withdrawn = false;
    }
    if (own && has_none) {
        stack = (stack_t){.ss_sp = own, .ss_flags = DISARMS_ITSELF, .ss_size = sizeof *own};
        sigaltstack(&stack, NULL);
    }
}

void crashes_forget_thread(void)
{
    struct crash_stack *own = this_thread.crash_stack;
    stack_t stack;
    if (own && !sigaltstack(NULL, &stack) &&
        (stack.ss_sp != own || !sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL))) {
        munmap(own, sizeof *own);
    }
}

void crashes_forget_in_child(void)
{
    if (guard.holder != host_thread()) {
        guard.holder = NULL;
    }
}
