/* Decides whether a thread can safely call dlopen: it must hold no lock of malloc or the loader. */
#include <errno.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "injector.h"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

enum { STACK_NEEDED = 48 << 10, STACK_SEARCHED = 64 << 10 };

static char stack[STACK_SEARCHED];

/* Returns whether a futex call waits for an event, and not for a lock. A thread that waits for a
 * lock may hold another, and glibc's locks wait on the value 2. Conditions, semaphores and joins
 * use the bitset form, or 0 before glibc 2.34; the uRTS's own events wait on -1. */
static bool is_idle_futex(int operation, int value)
{
    operation &= FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT_BITSET ||
           (operation == FUTEX_WAIT && (value == 0 || value == -1));
}

/* Returns whether a system call waits for the outside world or for time to pass, which malloc and
 * the loader never do. */
bool is_idle_wait(long number, const uint64_t arguments[4])
{
    switch (number) {
    case SYS_futex:
        return is_idle_futex((int)arguments[1], (int)arguments[2]);
    case SYS_recvfrom: /* an interruption would cut MSG_WAITALL short */
        return !(arguments[3] & MSG_WAITALL);
    case SYS_recvmsg:
        return !(arguments[2] & MSG_WAITALL);
    case SYS_read: /* malloc and the loader read only files, which is never interrupted */
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
    case SYS_poll:
    case SYS_ppoll:
    case SYS_select:
    case SYS_pselect6:
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall: /* a timed wait that was interrupted before */
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_msgrcv:
    case SYS_mq_timedreceive:
        return true;
    default:
        return false;
    }
}

bool was_interrupted(const struct user_regs_struct *regs)
{
    long error = -(long)regs->rax;
    return (long)regs->orig_rax >= 0 &&
           (error == EINTR || (error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK));
}

/* Makes a system call that failed with EINTR start again, unless a signal handler runs. epoll_wait,
 * sigtimedwait and sockets with a timeout fail in that way at any ptrace stop. This works only at a
 * stop on the kernel's way to deliver signals. */
void hide_interruption(pid_t tid, struct user_regs_struct *regs)
{
    if (was_interrupted(regs) && (long)regs->rax == -EINTR && regs->orig_rax != SYS_close) {
        regs->rax = -ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, tid, 0, regs);
    }
}

/* Returns whether the thread was interrupted in an idle wait in libc. A system call from outside
 * libc may be the loader's, an allocator's or a simulated enclave's. */
bool waits_idly(const struct user_regs_struct *regs)
{
    const uint64_t arguments[] = {regs->rdi, regs->rsi, regs->rdx, regs->r10};
    return was_interrupted(regs) && is_idle_wait((long)regs->orig_rax, arguments) &&
           regs->rip >= job.libc_start && regs->rip < job.libc_end;
}

/* Intel's simulator points fs:0 at the enclave's data while the thread is inside. */
static bool has_own_tls(const struct user_regs_struct *regs)
{
    uint64_t self;
    return memory_read(regs->fs_base, &self, sizeof self) && self == regs->fs_base;
}

/* Returns whether the stack has space for the call. The main thread's grows on demand. */
static bool has_stack_space(pid_t tid, uint64_t sp)
{
    return tid == job.pid ||
           read_accessible(tid, sp - STACK_NEEDED, stack, STACK_NEEDED) == STACK_NEEDED;
}

/* Returns whether the thread is in a signal handler, which may have interrupted malloc. It searches
 * the stack for a signal frame. Dead frames linger there too, but a live frame has saved a mask
 * with fewer signals than are blocked now. */
static bool in_signal_handler(pid_t tid, uint64_t sp)
{
    const size_t mask_at = sizeof(uint64_t) + offsetof(ucontext_t, uc_sigmask);
    uint64_t mask = signal_mask(tid), word, saved;
    size_t size = mask ? read_accessible(tid, sp & ~7ULL, stack, sizeof stack) : 0;
    for (size_t at = 0; at + mask_at + sizeof saved <= size; at += sizeof word) {
        memcpy(&word, stack + at, sizeof word);
        memcpy(&saved, stack + at + mask_at, sizeof saved);
        if (word == job.signal_return && saved != mask && !(saved & ~mask)) {
            /* sigaction leaves the same address in its structs, but no code segment after it. */
            uint16_t segment;
            size_t segment_at = sizeof word + offsetof(ucontext_t, uc_mcontext.gregs[REG_CSGSFS]);
            memcpy(&segment, stack + at + segment_at, sizeof segment);
            if (segment == 0x33) {
                return true;
            }
        }
    }
    return false;
}

bool can_borrow(pid_t tid, const struct user_regs_struct *regs)
{
    return has_own_tls(regs) && has_stack_space(tid, regs->rsp) &&
           !in_signal_handler(tid, regs->rsp);
}
