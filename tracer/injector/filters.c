/* Prints a stopped thread's seccomp filters, for tracer/injector/seccomp.py to judge. */
#include <errno.h>
#include <linux/filter.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "injector.h"

/* Prints each filter as a line of hexadecimal, and asks the recorder how to resume the thread. The
 * kernel resumes an interrupted sleep with restart_syscall, which the filter may forbid. In that
 * case the recorder answers "again", and the thread repeats its original system call instead. */
void filters_print(pid_t tid, struct user_regs_struct *regs)
{
    static struct sock_filter program[BPF_MAXINSNS];
    long length;
    for (long index = 0; (length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program)) >= 0;
         index++) {
        for (size_t i = 0; i < (size_t)length * sizeof *program; i++) {
            printf("%02x", ((const unsigned char *)program)[i]);
        }
        putchar('\n');
    }
    conclude("result %d", errno == ENOENT ? 0 : errno);
    puts("resume?");
    fflush(stdout);
    char answer[8] = "";
    if (read(STDIN_FILENO, answer, sizeof answer - 1) > 0 && !strcmp(answer, "again") &&
        was_interrupted(regs) && (long)regs->rax == -ERESTART_RESTARTBLOCK) {
        regs->rax = -ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, tid, 0, regs);
    }
}
