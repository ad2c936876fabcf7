/* The injector borrows one thread of a running process, at a safe point, for one call.
 *
 * A safe point is a place where the thread holds no lock of malloc or of the loader: an idle wait
 * in libc, or the entry of one of the functions in `job.points`. The injector first interrupts a
 * thread that waits. Failing that, it sets hardware breakpoints on those functions. */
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

/* What the injector is to do. All addresses are in the target process. */
struct job {
    pid_t pid;
    int memory; /* /proc/PID/mem, opened before the addresses were looked up */
    const char *library, *function, *argument;
    uint64_t dlopen, dlsym, dlerror, errno_location;
    uint64_t libc_start, libc_end; /* the extent of libc's code */
    uint64_t signal_return;        /* where a signal handler returns to */
    uint64_t padding;              /* unused executable memory, for the stub */
    uint64_t *points;              /* function entries that are safe; the likeliest first */
    size_t n_points;
};

struct thread {
    pid_t tid;
    struct thread *next;
    bool stop_requested; /* the thread is to stop, and has not done so yet */
    bool in_kernel;      /* between the two stops of a system call */
    bool armed;          /* its breakpoints are enabled */
    bool blocks_trap; /* the program blocks SIGTRAP, which is unblocked while the thread is armed */
    unsigned rotation;   /* the rotation whose points are in its debug registers; 0 for none */
    uint64_t refused_sp; /* its stack pointer in the last wait that was found unsafe */
};

/* main.c */
extern struct job job;
bool searching(void);
/* Ends the search with a result line. Only the first result is kept and printed. */
__attribute__((format(printf, 1, 2))) void conclude(const char *format, ...);

/* threads.c */
void threads_scan(bool running_too);
void threads_handle(pid_t tid, int status);
void threads_release(void);
bool threads_any_stop_requested(void);
bool threads_any_armed(void);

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

/* filters.c */
void filters_print(pid_t tid, struct user_regs_struct *regs);

/* call.c */
extern pid_t borrowed; /* the thread that is making the call, or 0 */
bool call_start(pid_t tid, const struct user_regs_struct *regs);
bool call_returned(const struct user_regs_struct *regs);
void call_finish(void);

/* tracee.c: all but the first three need a stopped thread. */
bool memory_read(uint64_t address, void *data, size_t size);
bool memory_write(uint64_t address, const void *data, size_t size);
bool same_program(void);
size_t read_accessible(pid_t tid, uint64_t address, void *data, size_t size);
uint64_t signal_mask(pid_t tid);
void set_signal_mask(pid_t tid, uint64_t mask);

#endif
