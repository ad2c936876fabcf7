/* Sets breakpoints in a thread's debug registers. They change no code, so neither a new thread nor
 * a forked child can hit one. But they would outlive the injector, so it must remove each one. */
#include "injector.h"

enum { SLOTS = 4, CONTROL = 7 };

static unsigned current_rotation = 1;

static bool set_register(pid_t tid, size_t number, uint64_t value)
{
    size_t offset = offsetof(struct user, u_debugreg) + number * sizeof value;
    return ptrace(PTRACE_POKEUSER, tid, offset, value) == 0;
}

/* Returns the address for a debug register. The first safe point always has slot 0, and the other
 * points take turns in the remaining slots. */
static uint64_t point_for(size_t slot)
{
    size_t turn = (size_t)(current_rotation - 1) * (SLOTS - 1) + slot - 1;
    return job.points[slot ? 1 + turn % (job.n_points - 1) : 0];
}

/* Moves on to the next points. Returns false if all points fit the registers at once. */
bool breakpoints_rotate(void)
{
    if (job.n_points <= SLOTS) {
        return false;
    }
    current_rotation++;
    return true;
}

void breakpoints_arm(struct thread *thread)
{
    uint64_t enabled = 0;
    for (size_t slot = 0; slot < SLOTS && slot < job.n_points; slot++) {
        if (thread->rotation == current_rotation ||
            set_register(thread->tid, slot, point_for(slot))) {
            enabled |= 1U << (2 * slot);
        }
    }
    thread->rotation = current_rotation;
    if (!enabled || !set_register(thread->tid, CONTROL, enabled)) {
        return;
    }
    thread->armed = true;
    /* A trap that finds SIGTRAP blocked makes the kernel drop the program's handler. */
    uint64_t mask = signal_mask(thread->tid);
    thread->blocks_trap = mask & SIGNAL_BIT(SIGTRAP);
    if (thread->blocks_trap) {
        set_signal_mask(thread->tid, mask & ~SIGNAL_BIT(SIGTRAP));
    }
}

void breakpoints_disarm(struct thread *thread)
{
    if (thread->armed) {
        set_register(thread->tid, CONTROL, 0);
        if (thread->blocks_trap) {
            set_signal_mask(thread->tid, signal_mask(thread->tid) | SIGNAL_BIT(SIGTRAP));
        }
        thread->armed = false;
    }
}

static bool is_ours(const siginfo_t *signal)
{
    return signal->si_signo == SIGTRAP && signal->si_code == TRAP_HWBKPT;
}

bool breakpoint_hit(pid_t tid)
{
    siginfo_t signal;
    return ptrace(PTRACE_GETSIGINFO, tid, 0, &signal) == 0 && is_ours(&signal);
}

/* Returns whether a breakpoint's SIGTRAP is still queued. A requested stop can overtake that
 * signal, which would kill the process if it arrived after detaching. */
bool breakpoint_pending(pid_t tid)
{
    siginfo_t signal;
    struct __ptrace_peeksiginfo_args next = {.nr = 1};
    for (; ptrace(PTRACE_PEEKSIGINFO, tid, &next, &signal) == 1; next.off++) {
        if (is_ours(&signal)) {
            return true;
        }
    }
    return false;
}
