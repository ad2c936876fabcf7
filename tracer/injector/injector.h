/* The injector: borrows one thread of a running process, at a safe point, for one call. */
#ifndef CALLFOLD_INJECTOR_H
#define CALLFOLD_INJECTOR_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/* What the kernel leaves in rax, negated, for a system call that it may start again. */
enum { ERESTARTSYS = 512, ERESTARTNOINTR, ERESTARTNOHAND, ERESTART_RESTARTBLOCK = 516 };

/* Addresses are the target's. */
struct job {
    pid_t pid;
    int memory; /* its /proc/PID/mem, opened before the addresses were looked up */
    const char *library, *function, *argument;
    uint64_t dlopen, dlsym, dlerror, errno_location;
    uint64_t libc_start, libc_end; /* of its code */
    uint64_t signal_return;        /* where a signal handler returns to */
    uint64_t padding;              /* executable and unused: room for the stub */
    uint64_t *points;              /* function entries that are safe; the likeliest first */
    size_t n_points;
};

struct thread {
    pid_t tid;
    struct thread *next;
    bool asked;     /* to stop, and has not yet */
    bool in_kernel; /* between the two stops of a system call */
    bool armed;
    bool blocks_trap;    /* when it is not armed */
    unsigned round;      /* whose points its debug registers hold; 0 for none */
    uint64_t refused_sp; /* where it waited when it was last found unsafe */
};

/* main.c */
extern struct job job;
bool searching(void);
/* Ends the search. The first verdict is the one that is printed. */
__attribute__((format(printf, 1, 2))) void conclude(const char *format, ...);

/* threads.c */
void threads_scan(bool running_too);
void threads_handle(pid_t tid, int status);
void threads_release(void);
bool threads_asked(void);
bool threads_armed(void);

/* safety.c */
bool is_idle_wait(long number, const uint64_t arguments[4]);
bool was_interrupted(const struct user_regs_struct *regs);
void hide_interruption(pid_t tid, struct user_regs_struct *regs);
bool waits_idly(const struct user_regs_struct *regs);
bool can_borrow(pid_t tid, const struct user_regs_struct *regs);

/* breakpoints.c */
bool breakpoints_rotate(void);
void breakpoints_arm(struct thread *thread);
void breakpoints_disarm(struct thread *thread);
bool breakpoint_hit(pid_t tid);
bool breakpoint_pending(pid_t tid);

/* call.c */
extern pid_t borrowed; /* the thread that is making the call, or 0 */
bool call_start(pid_t tid, const struct user_regs_struct *regs);
bool call_returned(const struct user_regs_struct *regs);
void call_finish(void);

/* tracee.c: all but the first three need a stopped thread. */
bool memory_read(uint64_t address, void *data, size_t size);
bool memory_write(uint64_t address, const void *data, size_t size);
bool same_program(void);
size_t accessible(pid_t tid, uint64_t address, void *data, size_t size);
uint64_t signal_mask(pid_t tid);
void set_signal_mask(pid_t tid, uint64_t mask);

#endif
