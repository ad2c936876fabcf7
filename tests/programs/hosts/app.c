/* Hosts that are hard on whatever is loaded into them. Each prints the sum of work(). */
#include <dirent.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "work.h"

static sgx_enclave_id_t eid;
static char **numbers; /* the arguments after the case's name */
static long sum;

static void plain(void)
{
    sum = work(eid);
}

static void *on_thread(void *unused)
{
    plain();
    return unused;
}

static void run_thread(void)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, on_thread, NULL) && !pthread_join(thread, NULL));
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int n = 0;
    for (REQUIRE(folder != NULL); readdir(folder); n++) {
    }
    closedir(folder);
    return n;
}

/* As a daemon does. Any descriptor that it did not open would now be one of its files. */
static void closes_descriptors(void)
{
    plain();
    int before = count_descriptors();
    closefrom(3);
    show("foreign", before - count_descriptors());
    run_thread();
}

/* Even its first ECall has only 8 KiB, above a guard. */
static void on_small_stack(void)
{
    enum { GUARD = 64 << 10, STACK = 8 << 10 };
    static ucontext_t home, coroutine;
    char *memory = mmap(NULL, GUARD + STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(!mprotect(memory + GUARD, STACK, PROT_READ | PROT_WRITE) && !getcontext(&coroutine));
    coroutine.uc_stack = (stack_t){.ss_sp = memory + GUARD, .ss_size = STACK};
    coroutine.uc_link = &home;
    makecontext(&coroutine, plain, 0);
    swapcontext(&home, &coroutine);
}

/* The listed system calls get one answer, and all others the other. */
static void install_filter(unsigned listed, unsigned others)
{
    static struct sock_filter code[BPF_MAXINSNS];
    unsigned short n = 0;
    code[n++] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
    for (char **number = numbers; *number; number++) {
        unsigned call = (unsigned)strtoul(*number, NULL, 10);
        code[n++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1);
        code[n++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    }
    code[n++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){n, code}));
}

static void serve(void)
{
    puts("ready");
    fflush(stdout);
    do {
        plain();
    } while (!poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 5));
}

static void allows_only(void)
{
    install_filter(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    on_small_stack();
    run_thread();
    pid_t child = fork();
    if (!child) {
        _exit(0);
    }
    REQUIRE(waitpid(child, NULL, 0) == child);
    plain();
}

static void serves_allowing_only(void)
{
    install_filter(SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
    serve();
}

static void serves_forbidding(void)
{
    install_filter(SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    serve();
}

enum { MANY = 600 };
static pthread_barrier_t all_called;

static void *call_and_stay(void *unused)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&turn);
    OK(put(eid, 1, 1));
    pthread_mutex_unlock(&turn);
    pthread_barrier_wait(&all_called);
    return unused;
}

static void many_threads(void)
{
    pthread_t threads[MANY];
    pthread_barrier_init(&all_called, NULL, MANY);
    for (int i = 0; i < MANY; i++) {
        REQUIRE(!pthread_create(&threads[i], NULL, call_and_stay, NULL));
    }
    for (int i = 0; i < MANY; i++) {
        pthread_join(threads[i], NULL);
    }
}

static void large_buffers(void)
{
    static unsigned char bytes[1 << 20];
    for (int i = 0, value; i < 60; i++) {
        memset(bytes, i + 1, sizeof bytes);
        OK(digest(eid, &value, bytes, sizeof bytes));
        sum += value;
    }
}

/* The frames between these two are of each kind that a compiler or the kernel makes. */
static void in_handler(int number)
{
    (void)number;
    plain();
}

static __attribute__((noinline)) void with_aligned_locals(size_t size)
{
    _Alignas(64) volatile char aligned[64], varying[size];
    aligned[0] = varying[0] = 1;
    raise(SIGUSR1);
    sum += aligned[0] - varying[0];
}

static int compare(const void *a, const void *b)
{
    with_aligned_locals(16 + (size_t) * (const int *)a);
    return *(const int *)a - *(const int *)b;
}

static __attribute__((noinline)) void through_odd_frames(void)
{
    int pair[] = {2, 1};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
    qsort(pair, 2, sizeof *pair, compare);
    REQUIRE(pair[0] == 1);
}

/* As a hand-written context switch may leave it: the return address and %rbp lead nowhere. */
static void from_nowhere(void)
{
    void (*function)(void) = plain;
    __asm__ volatile("mov %%rsp, %%rbx; mov %%rbp, %%r12; sub $256, %%rsp; and $-64, %%rsp\n"
                     "mov $0x10, %%ebp; call *%0; mov %%r12, %%rbp; mov %%rbx, %%rsp"
                     : "+a"(function)
                     :
                     : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "memory",
                       "cc");
}

/* A hand-written switch: it calls `function` on another stack, with %rbp as it is given. */
void call_on_fiber(void (*function)(void), void *top, const void *rbp);
__asm__(".text\ncall_on_fiber: push %rbp; push %rbx; mov %rsp, %rbx; mov %rsi, %rsp\n"
        "mov %rdx, %rbp; call *%rdi; mov %rbx, %rsp; pop %rbx; pop %rbp; ret");

/* The fiber has the frame pointer of the one that made it, whose stack is then freed. */
static void outlives_its_maker(void)
{
    static _Alignas(16) char stack[1 << 20];
    void **maker = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    maker[1] = __builtin_return_address(0);
    for (volatile int round = 0; round < 2; round++) {
        call_on_fiber(plain, stack + sizeof stack, maker);
        mprotect(maker, 4096, PROT_NONE);
    }
}

/* No handler of pthread_atfork() runs. */
static void forks_raw(void)
{
    plain();
    long child = syscall(SYS_fork);
    plain();
    if (!child) {
        _exit(0);
    }
    REQUIRE(waitpid((pid_t)child, NULL, 0) == child);
}

static sigjmp_buf timed_out;

static void jump_out_of_tracer(int number, siginfo_t *unused, void *context)
{
    Dl_info place;
    (void)number, (void)unused;
    if (dladdr((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &place) &&
        strstr(place.dli_fname, "libcallfold_trace")) {
        siglongjmp(timed_out, 1);
    }
    ualarm(50, 0);
}

/* Only under the tracer, since it waits to interrupt that. */
static void jumps_out_of_handlers(void)
{
    struct sigaction action = {.sa_sigaction = jump_out_of_tracer, .sa_flags = SA_SIGINFO};
    unsigned char byte = 0;
    int value;
    OK(digest(eid, &value, &byte, 1));
    sigaction(SIGALRM, &action, NULL);
    for (volatile int jumps = 0; jumps < 10; jumps++) {
        if (!sigsetjmp(timed_out, 1)) {
            for (ualarm(50, 0);;) {
                OK(digest(eid, &value, &byte, 1));
            }
        }
    }
    plain();
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(plain),
        CASE(closes_descriptors),
        CASE(on_small_stack),
        CASE(allows_only),
        CASE(serves_allowing_only),
        CASE(serves_forbidding),
        CASE(many_threads),
        CASE(large_buffers),
        CASE(through_odd_frames),
        CASE(from_nowhere),
        CASE(serve),
        CASE(outlives_its_maker),
        CASE(forks_raw),
        CASE(jumps_out_of_handlers),
        {0},
    };
    numbers = argv + 2;
    eid = open_enclave();
    run_case(cases, argc, argv);
    show("sum", sum);
    fflush(stdout);
    return 0;
}
