/* Makes the call on the borrowed thread. The thread's state is also saved on its stack as a signal
 * frame, and the stub ends in sigreturn. So the thread returns to its own work even if the injector
 * has died by then. */
#include <cpuid.h>
#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "injector.h"

enum { RED_ZONE = 128, DIRECTION_FLAG = 0x400, SYSCALL_BYTES = 2, SIGSETXID = 33 };
enum { XSAVE_NOTE = 464, XSAVE_FEATURES = 512, XSAVE_BASE = 576, XSAVE_ALIGNMENT = 64 };

/* This lies at the stub's stack pointer, and the stub reads its members by offset. */
struct request {
    uint64_t errno_location, dlopen, dlsym, dlerror, library, function, argument, unused;
    ucontext_t frame;
};

/* The stub calls dlopen, dlsym and the function, and preserves errno. It leaves the result in r12,
 * or sets r13 to 1 and r12 to dlerror's text. It must fit in _STUB_BYTES of
 * injection_addresses.py. */
extern const char stub[], stub_done[], stub_end[];
__asm__(".pushsection .rodata\n"
        "stub:\n"
        "    call *0(%rsp)\n"
        "    mov %rax, %r14\n"
        "    mov (%rax), %r15d\n"
        "    xor %r13d, %r13d\n"
        "    mov 32(%rsp), %rdi\n"
        "    mov $0x1002, %esi\n" /* RTLD_NOW | RTLD_NODELETE */
        "    call *8(%rsp)\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    mov %rax, %rdi\n"
        "    mov 40(%rsp), %rsi\n"
        "    call *16(%rsp)\n"
        "    test %rax, %rax\n"
        "    jz 1f\n"
        "    mov 48(%rsp), %rdi\n"
        "    call *%rax\n"
        "    jmp 2f\n"
        "1:  inc %r13d\n"
        "    call *24(%rsp)\n"
        "2:  mov %rax, %r12\n"
        "    mov %r15d, (%r14)\n"
        "    mov $39, %eax\n" /* getpid, only so that ptrace stops the thread here */
        "    syscall\n"
        "stub_done:\n"
        "    add $64, %rsp\n"
        "    mov $15, %eax\n" /* rt_sigreturn */
        "    syscall\n"
        "stub_end:\n"
        ".popsection\n");

pid_t borrowed;

static struct {
    struct user_regs_struct regs;
    uint64_t mask;
    char xsave[1 << 15];
    struct iovec extent;
} saved;

/* Pushes data onto the target's stack, and returns its address. After a failure `*sp` is 0, and
 * stays 0 through later pushes. */
static uint64_t push(uint64_t *sp, const void *data, size_t size, uint64_t alignment)
{
    uint64_t address = (*sp - size) & -alignment;
    return *sp = *sp && memory_write(address, data, size) ? address : 0;
}

static uint64_t push_text(uint64_t *sp, const char *text)
{
    return push(sp, text, strlen(text) + 1, 1);
}

/* Pushes the saved XSAVE area. sigreturn wants that area marked at both ends, and no larger than
 * the thread's features need. */
static uint64_t push_xsave(uint64_t *sp)
{
    static char area[sizeof saved.xsave + FP_XSTATE_MAGIC2_SIZE];
    const uint32_t end = FP_XSTATE_MAGIC2;
    struct _fpx_sw_bytes note = {.magic1 = FP_XSTATE_MAGIC1, .xstate_size = XSAVE_BASE};
    memcpy(area, saved.xsave, saved.extent.iov_len);
    memcpy(&note.xstate_bv, area + XSAVE_FEATURES, sizeof note.xstate_bv);
    note.xstate_bv |= 3; /* x87 and SSE */
    for (unsigned feature = 2, size, offset, unused; feature < 64; feature++) {
        if (note.xstate_bv >> feature & 1 &&
            __get_cpuid_count(0xD, feature, &size, &offset, &unused, &unused) &&
            offset + size > note.xstate_size) {
            note.xstate_size = offset + size;
        }
    }
    note.extended_size = note.xstate_size + sizeof end;
    memcpy(area + XSAVE_NOTE, &note, sizeof note);
    memcpy(area + note.xstate_size, &end, sizeof end);
    return push(sp, area, note.extended_size, XSAVE_ALIGNMENT);
}

/* Returns the number of the system call that the thread is in. A timed wait that was interrupted
 * earlier shows as restart_syscall, which works only while the kernel remembers the wait. The real
 * number is then read from the instruction before libc's `syscall`. */
static uint64_t original_number(const struct user_regs_struct *regs)
{
    enum { MOV_TO_EAX = 0xB8 };
    struct __attribute__((packed)) {
        uint8_t opcode;
        uint32_t number;
    } load;
    if (regs->orig_rax == SYS_restart_syscall &&
        memory_read(regs->rip - SYSCALL_BYTES - sizeof load, &load, sizeof load) &&
        load.opcode == MOV_TO_EAX &&
        (load.number == SYS_poll || load.number == SYS_nanosleep ||
         load.number == SYS_clock_nanosleep || load.number == SYS_futex)) {
        return load.number;
    }
    return regs->orig_rax;
}

static ucontext_t signal_frame(struct user_regs_struct r, uint64_t xsave)
{
    if (was_interrupted(&r)) { /* sigreturn does not restart a system call, so step back to it */
        r.rax = original_number(&r);
        r.rip -= SYSCALL_BYTES;
    }
    const uint64_t registers[] = {
        r.r8,
        r.r9,
        r.r10,
        r.r11,
        r.r12,
        r.r13,
        r.r14,
        r.r15,
        r.rdi,
        r.rsi,
        r.rbp,
        r.rbx,
        r.rdx,
        r.rax,
        r.rcx,
        r.rsp,
        r.rip,
        r.eflags,
        r.cs | r.ss << 48,
    };
    /* Flags that are invalid make sigreturn leave the alternate stack as it is. */
    ucontext_t frame = {.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE};
    memcpy(frame.uc_mcontext.gregs, registers, sizeof registers);
    memcpy(&frame.uc_sigmask, &saved.mask, sizeof saved.mask);
    frame.uc_mcontext.fpregs = (fpregset_t)xsave;
    return frame;
}

/* Returns the signal mask for the call, which holds signals back until the thread has returned.
 * Faults stay unblocked, since a blocked fault loses its handler. So does glibc's signal for
 * setuid, whose sender holds a lock that dlopen may need. */
static uint64_t mask_for_call(void)
{
    return saved.mask |
           ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
             SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSETXID));
}

bool call_start(pid_t tid, const struct user_regs_struct *regs)
{
    saved.regs = *regs;
    saved.mask = signal_mask(tid);
    saved.extent = (struct iovec){saved.xsave, sizeof saved.xsave};
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &saved.extent)) {
        return false;
    }
    uint64_t sp = regs->rsp - RED_ZONE;
    struct request request = {
        .errno_location = job.errno_location,
        .dlopen = job.dlopen,
        .dlsym = job.dlsym,
        .dlerror = job.dlerror,
    };
    request.library = push_text(&sp, job.library);
    request.function = push_text(&sp, job.function);
    request.argument = push_text(&sp, job.argument);
    request.frame = signal_frame(*regs, push_xsave(&sp));
    if (!push(&sp, &request, sizeof request, 16)) {
        return false;
    }
    /* The stub is never removed, because an earlier call that was abandoned may yet return to
     * it. */
    if (!memory_write(job.padding, stub, (uintptr_t)stub_end - (uintptr_t)stub)) {
        if (same_program()) {
            conclude("denied %d", errno);
        }
        return false;
    }
    struct user_regs_struct call = *regs;
    call.rip = job.padding;
    call.rsp = sp;
    call.orig_rax = -1; /* otherwise the kernel would step back to restart a system call */
    call.eflags &= ~DIRECTION_FLAG;
    if (ptrace(PTRACE_SETREGS, tid, 0, &call)) {
        return false;
    }
    set_signal_mask(tid, mask_for_call());
    borrowed = tid;
    return true;
}

/* Makes the thread's interrupted timed wait start again from the beginning. The kernel remembers
 * only one unfinished wait for each thread, and the injected call has overwritten it. */
static void restart_wait(void)
{
    if (was_interrupted(&saved.regs) && (long)saved.regs.rax == -ERESTART_RESTARTBLOCK) {
        saved.regs.rax = -ERESTARTNOHAND;
        saved.regs.orig_rax = original_number(&saved.regs);
    }
}

/* Returns whether the stub has finished. It must be called at every stop of the borrowed thread, to
 * notice the system calls that make the kernel forget the interrupted wait. */
bool call_returned(const struct user_regs_struct *regs)
{
    if (regs->orig_rax == SYS_nanosleep || regs->orig_rax == SYS_clock_nanosleep ||
        regs->orig_rax == SYS_rt_sigreturn || (long)regs->rax == -ERESTART_RESTARTBLOCK) {
        restart_wait();
    }
    return regs->rip == job.padding + ((uintptr_t)stub_done - (uintptr_t)stub);
}

/* Takes the result, and restores the thread through ptrace. Unlike the stub's sigreturn, this lets
 * an interrupted sleep go on with the time that it had left. */
void call_finish(void)
{
    struct user_regs_struct regs;
    char error[1024] = "";
    if (ptrace(PTRACE_GETREGS, borrowed, 0, &regs)) {
        conclude("gone");
    } else if (regs.r13) {
        read_accessible(borrowed, regs.r12, error, sizeof error - 1);
        conclude("unloadable %s", error);
    } else {
        conclude("result %d", (int)regs.r12);
    }
    /* The registers go last: until then, the stub can still restore everything. */
    ptrace(PTRACE_SETREGSET, borrowed, NT_X86_XSTATE, &saved.extent);
    set_signal_mask(borrowed, saved.mask);
    ptrace(PTRACE_SETREGS, borrowed, 0, &saved.regs);
    borrowed = 0;
}
