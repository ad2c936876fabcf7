/* Follows the target's threads with ptrace. Each stops alone and briefly; the process as a whole
 * never does.
 *
 * A thread is armed with breakpoints only while it runs its own code. So system calls and signal
 * handlers see its true signal mask, and a sleeping thread has no breakpoint. A thread is detached
 * only at a stop that the injector requested, because only there does the kernel still restart an
 * interrupted system call. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "injector.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, RUNNING = -1, MAX_REFUSALS = 5 };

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

static void request_stop(struct thread *thread)
{
    thread->stop_requested = true;
    ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
}

static struct thread *seize(pid_t tid)
{
    static int refusals; /* an exiting thread refuses too, so one refusal proves nothing */
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT;
    struct thread *thread = calloc(1, sizeof *thread);
    if (!thread || ptrace(PTRACE_SEIZE, tid, 0, options)) {
        if (errno != ESRCH && !threads && ++refusals == MAX_REFUSALS) {
            conclude("denied %d", errno);
        }
        free(thread);
        return NULL;
    }
    *thread = (struct thread){.tid = tid, .next = threads};
    return threads = thread;
}

struct activity {
    long number; /* the system call that the thread sleeps in, or RUNNING */
    uint64_t arguments[6], sp;
};

/* Reads from /proc what a thread is doing, which does not disturb the thread. */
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

/* Requests a stop of the thread if it is worth a look, and returns true if it did so in an idle
 * wait. Threads in other system calls are left alone: a write, for one, would come back short. */
static bool consider(pid_t tid, bool running_too, bool rearm)
{
    struct thread *thread = find(tid);
    struct activity now = activity_of(tid);
    bool idle = is_idle_wait(now.number, now.arguments);
    if (thread) {
        if (!thread->stop_requested &&
            (idle ? now.sp != thread->refused_sp : rearm && thread->armed)) {
            request_stop(thread);
            return idle;
        }
    } else if (idle || (running_too && (now.number == RUNNING || now.number == SYS_futex))) {
        thread = seize(tid);
        if (thread) {
            request_stop(thread);
            return idle;
        }
    }
    return false;
}

/* Considers each thread. Without `running_too`, the scan ends at the first thread that waits, since
 * one is usually enough. */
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

/* Resumes a thread. Any stop uses up a PTRACE_INTERRUPT, so a pending request is made again. */
static void resume(struct thread *thread, int signal)
{
    if (thread->stop_requested) {
        request_stop(thread);
    }
    ptrace(PTRACE_SYSCALL, thread->tid, 0, signal);
}

static void detach(struct thread *thread)
{
    ptrace(PTRACE_DETACH, thread->tid, 0, 0);
    forget(thread);
}

/* Resumes a thread that is about to run its own code. During the search it is armed; afterwards it
 * is asked to stop, so that it can be detached. */
static void watch(struct thread *thread)
{
    if (searching() && !thread->stop_requested) {
        breakpoints_arm(thread);
    } else if (thread->tid != borrowed) {
        thread->stop_requested = true;
    }
    resume(thread, 0);
}

static void try_to_borrow(struct thread *thread, const struct user_regs_struct *regs)
{
    if (searching() && can_borrow(thread->tid, regs) && call_start(thread->tid, regs)) {
        thread->stop_requested = false;
    }
}

/* Returns whether the thread is entering an idle wait, which may be too short for a scan to see.
 * Reads do not count: they may not wait at all, and some devices cut an interrupted read short. */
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
        thread->stop_requested |= searching() && begins_wait(thread, regs);
        resume(thread, 0);
    } else {
        thread->stop_requested |= was_interrupted(regs) && regs->orig_rax != SYS_rt_sigreturn;
        watch(thread);
    }
}

static void on_requested_stop(struct thread *thread, struct user_regs_struct *regs, bool group_stop)
{
    thread->stop_requested = false;
    hide_interruption(thread->tid, regs);
    if (searching() && (group_stop || !same_program())) {
        conclude(group_stop ? "stopped" : "gone");
    }
    if (searching() && !*job.function) {
        filters_print(thread->tid, regs);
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
        thread->stop_requested = returned;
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
    /* After an exec, the thread has the main thread's id and no breakpoints. */
    if (event == PTRACE_EVENT_EXEC) {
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
        return; /* the thread was killed, and its exit will be reported next */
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
        on_requested_stop(thread, &regs, signal != SIGTRAP);
    } else if (signal == SIGTRAP && breakpoint_hit(tid)) {
        try_to_borrow(thread, &regs);
        watch(thread);
    } else {
        /* Even a signal that the program ignores interrupts a traced thread. */
        hide_interruption(tid, &regs);
        resume(thread, signal);
    }
}

/* Asks the running threads to stop, so that they can be detached. Threads that sleep in the kernel
 * are unarmed and need not be woken, since the injector's exit detaches them. */
void threads_release(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next) {
        if (thread->tid != borrowed && !thread->stop_requested && !thread->in_kernel) {
            request_stop(thread);
        }
    }
}

bool threads_any_stop_requested(void)
{
    struct thread *thread = threads;
    while (thread && !thread->stop_requested) {
        thread = thread->next;
    }
    return thread;
}

bool threads_any_armed(void)
{
    struct thread *thread = threads;
    while (thread && !thread->armed) {
        thread = thread->next;
    }
    return thread;
}
