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

#include "ocalls.h"

#define EXPORT __attribute__((visibility("default")))

enum { CRASH_STACK_BYTES = 64 * 1024 };

static const int crash_signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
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

static void on_crash(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved = errno;
    bool has_lock = lock(&guard);
    step_aside(number);
    if (has_lock) {
        unlock(&guard);
    }
    /* A fault happens again when its instruction does. Any other signal must be sent again. */
    if (info->si_code <= 0) {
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
    if (load(&engine->posts->lock) != QUEUE_CLOSED || !try_to_lock(&guard)) {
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
        __atomic_store_n(&engine->posts->lock, QUEUE_FREE, __ATOMIC_RELEASE);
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
    this_thread.has_crash_stack = true;
    stack_t stack;
    if (sigaltstack(NULL, &stack) || !(stack.ss_flags & SS_DISABLE)) {
        return;
    }
    void *pages =
        mmap(NULL, CRASH_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED) {
        this_thread.own_crash_stack = pages;
        sigaltstack(&(stack_t){.ss_sp = pages, .ss_size = CRASH_STACK_BYTES}, NULL);
    }
}

void crashes_forget_thread(void)
{
    void *own = this_thread.own_crash_stack;
    stack_t stack;
    if (own && !sigaltstack(NULL, &stack) &&
        (stack.ss_sp != own || !sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL))) {
        munmap(own, CRASH_STACK_BYTES);
    }
}

void crashes_forget_in_child(void)
{
    if (guard.holder != host_thread()) {
        guard.holder = NULL;
    }
}
