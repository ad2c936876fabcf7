/* The traced threads. Each stops alone and briefly; the process as a whole never does.
 *
 * A thread is armed only while it runs its own code: system calls and signal handlers see its true
 * signal mask, and one that sleeps carries no breakpoint. It is let go only at a stop that was
 * asked for, because only there does the kernel still restart an interrupted system call. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "injector.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, RUNNING = -1, REFUSALS = 5 };

static struct thread *threads;

static struct thread *find(pid_t tid)
{
    struct thread *thread = threads;
    while (thread && thread->tid != tid) {
        thread = thread->next;
    }
    return thread;
}

static void forget(struct thread *thread)
{
    struct thread **link = &threads;
    while (*link != thread) {
        link = &(*link)->next;
    }
    *link = thread->next;
    if (thread->tid == borrowed) {
        borrowed = 0;
        conclude("gone");
    }
    free(thread);
}

static void ask(struct thread *thread)
{
    thread->asked = true;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

static struct thread *seize(pid_t tid)
{
    static int refusals; /* a thread that is exiting refuses too, but not for long */
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread || ptrace(PTRACE_SEIZE, tid, 0, options)) {
        if (errno != ESRCH && !threads && ++refusals == REFUSALS) {
            conclude("denied %d", errno);
        }
        free(thread);
        return NULL;
    }
    *thread = (struct thread){.tid = tid, .next = threads};
    return threads = thread;
}

struct activity {
    long number; /* of the system call that it sleeps in, or RUNNING */
    uint64_t arguments[6], sp;
};

/* Looks without disturbing the thread. */
static struct activity activity_of(pid_t tid)
{
    struct activity activity = {.number = RUNNING};
    char path[64], line[256], *next = line;
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", job.pid, tid);
    FILE *file = fopen(path, "r");
    if (file) {
        if (fgets(line, sizeof line, file) && line[0] >= '0' && line[0] <= '9') {
            activity.number = strtol(next, &next, 10);
            for (size_t i = 0; i < 6; i++) {
                activity.arguments[i] = strtoull(next, &next, 16);
            }
            activity.sp = strtoull(next, &next, 16);
        }
        fclose(file);
    }
    return activity;
}

/* True if it was asked to stop in a wait. Threads in other system calls are left alone: a write,
 * for one, would come back short. */
static bool consider(pid_t tid, bool running_too, bool rearm)
{
    struct thread *thread = find(tid);
    struct activity now = activity_of(tid);
    bool idle = is_idle_wait(now.number, now.arguments);
    if (thread) {
        if (!thread->asked && (idle ? now.sp != thread->refused_sp : rearm && thread->armed)) {
            ask(thread);
            return idle;
        }
    } else if (idle || (running_too && (now.number == RUNNING || now.number == SYS_futex))) {
        thread = seize(tid);
        if (thread) {
            ask(thread);
            return idle;
        }
    }
    return false;
}

/* Without `running_too`, stops at the first thread that waits: one is usually enough. */
void threads_scan(bool running_too)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", job.pid);
    DIR *tasks = opendir(path);
    bool rearm = running_too && breakpoints_rotate();
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);
        if (tid && consider(tid, running_too, rearm) && !running_too) {
            break;
        }
    }
    if (tasks) {
        closedir(tasks);
    }
}

/* Any stop uses up a request for one, so the request is made again. */
static void resume(struct thread *thread, int signal)
{
    if (thread->asked) {
        ask(thread);
    }
    ptrace(PTRACE_SYSCALL, thread->tid, 0, signal);
}

static void detach(struct thread *thread)
{
    ptrace(PTRACE_DETACH, thread->tid, 0, 0);
    forget(thread);
}

/* The thread is about to run its own code. */
static void watch(struct thread *thread)
{
    if (searching() && !thread->asked) {
        breakpoints_arm(thread);
    } else if (thread->tid != borrowed) {
        thread->asked = true;
    }
    resume(thread, 0);
}

static void try_to_borrow(struct thread *thread, const struct user_regs_struct *regs)
{
    if (searching() && can_borrow(thread->tid, regs) && call_start(thread->tid, regs)) {
        thread->asked = false;
    }
}

/* Catches waits that are too short for a scan to see. Not reads, which may not be waits at all,
 * and which some devices cut short when interrupted. */
static bool begins_wait(const struct thread *thread, const struct user_regs_struct *regs)
{
    const uint64_t arguments[] = {regs->rdi, regs->rsi, regs->rdx, regs->r10};
    return regs->rsp != thread->refused_sp && regs->orig_rax != SYS_read &&
           regs->orig_rax != SYS_readv && is_idle_wait((long)regs->orig_rax, arguments);
}

static void on_syscall(struct thread *thread, const struct user_regs_struct *regs)
{
    thread->in_kernel = !thread->in_kernel;
    if (thread->in_kernel) {
        thread->asked |= searching() && begins_wait(thread, regs);
        resume(thread, 0);
    } else {
        thread->asked |= was_interrupted(regs) && regs->orig_rax != SYS_rt_sigreturn;
        watch(thread);
    }
}

static void on_request(struct thread *thread, struct user_regs_struct *regs, bool group_stop)
{
    thread->asked = false;
    hide_interruption(thread->tid, regs);
    if (searching() && (group_stop || !same_program())) {
        conclude(group_stop ? "stopped" : "gone");
    }
    if (!searching()) {
        detach(thread);
    } else if (was_interrupted(regs)) {
        thread->refused_sp = regs->rsp;
        if (waits_idly(regs)) {
            try_to_borrow(thread, regs);
        }
        resume(thread, 0);
    } else {
        watch(thread);
    }
}

static void on_borrowed(struct thread *thread, struct user_regs_struct *regs, int event, int signal)
{
    bool returned = call_returned(regs);
    if (event != PTRACE_EVENT_STOP) {
        thread->asked = returned;
        resume(thread, signal == SYSCALL_STOP ? 0 : signal);
    } else if (returned) {
        call_finish();
        detach(thread);
    } else if (signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, thread->tid, 0, 0); /* stopped with its process, until SIGCONT */
    } else {
        hide_interruption(thread->tid, regs);
        resume(thread, 0);
    }
}

void threads_handle(pid_t tid, int status)
{
    struct thread *thread = find(tid);
    struct user_regs_struct regs;
    int signal = WSTOPSIG(status), event = status >> 16;
    if (event == PTRACE_EVENT_EXEC) { /* it has the first thread's id now, and no breakpoints */
        ptrace(PTRACE_DETACH, tid, 0, 0);
        conclude("gone");
        while (threads) {
            forget(threads);
        }
        return;
    }
    if (!thread) {
        return;
    }
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) {
        detach(thread);
        return;
    }
    if (ptrace(PTRACE_GETREGS, tid, 0, &regs)) {
        return; /* killed; its exit follows */
    }
    if (tid == borrowed) {
        on_borrowed(thread, &regs, event, signal);
        return;
    }
    if (thread->armed && signal != SYSCALL_STOP && breakpoint_pending(tid)) {
        ptrace(PTRACE_SYSCALL, tid, 0, event ? 0 : signal);
        return;
    }
    breakpoints_disarm(thread);
    if (signal == SYSCALL_STOP) {
        on_syscall(thread, &regs);
    } else if (event == PTRACE_EVENT_STOP) {
        on_request(thread, &regs, signal != SIGTRAP);
    } else if (signal == SIGTRAP && breakpoint_hit(tid)) {
        try_to_borrow(thread, &regs);
        watch(thread);
    } else {
        /* Even a signal that the program ignores interrupts a traced thread. */
        hide_interruption(tid, &regs);
        resume(thread, signal);
    }
}

/* Those asleep in the kernel are unarmed, and need not be woken: this process's exit frees them. */
void threads_release(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (thread->tid != borrowed && !thread->asked && !thread->in_kernel) {
            ask(thread);
        }
    }
}

bool threads_asked(void)
{
    struct thread *thread = threads;
    while (thread && !thread->asked) {
        thread = thread->next;
    }
    return thread;
}

bool threads_armed(void)
{
    struct thread *thread = threads;
    while (thread && !thread->armed) {
        thread = thread->next;
    }
    return thread;
}
