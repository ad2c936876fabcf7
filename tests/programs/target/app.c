/* A program to attach to: `app MODE`. It prints `ready`, works until standard input closes, and
 * exits with 0 only if it noticed nothing. No thread is there just to watch the input, since that
 * one would always be at a safe point: SIGIO tells of the end. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "../host.h"
#include "target_u.h"

enum { THREADS = 3, MARK = 4242 };

static sgx_enclave_id_t eid;
static atomic_int done, signals;
static sem_t finished;
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

uint64_t ocall_echo(uint64_t value)
{
    return value;
}

static void on_signal(int number)
{
    if (number == SIGIO) {
        done = 1;
        sem_post(&finished);
    } else {
        signals++;
    }
}

static void ready(void)
{
    puts("ready");
    fflush(stdout);
}

static void sum(uint64_t n)
{
    uint64_t result = 0;
    OK(ecall_sum(eid, &result, n));
    REQUIRE(result == n * (n - 1) / 2);
}

/* Runs `work` on the first thread and on `threads - 1` more. */
static void in_threads(void *(*work)(void *), int threads)
{
    pthread_t others[THREADS];
    for (int i = 1; i < threads; i++) {
        REQUIRE(pthread_create(&others[i], NULL, work, &eid) == 0);
    }
    ready();
    work(NULL);
    for (int i = 1; i < threads; i++) {
        pthread_join(others[i], NULL);
    }
}

/* The extra threads block every signal, as a server's workers do. */
static void *make_calls(void *extra)
{
    sigset_t before = {0}, after = {0};
    if (extra) {
        sigfillset(&after);
        pthread_sigmask(SIG_SETMASK, &after, NULL);
    }
    pthread_sigmask(SIG_SETMASK, NULL, &before);
    for (uint64_t i = 0, echo = 0; !done; i++) {
        errno = MARK;
        sum(i % 100);
        OK(ecall_echo(eid, &echo, i));
        REQUIRE(echo == i && errno == MARK);
    }
    pthread_sigmask(SIG_SETMASK, NULL, &after);
    REQUIRE(memcmp(&before, &after, sizeof(uint64_t)) == 0);
    return NULL;
}

static void busy(void)
{
    in_threads(make_calls, THREADS);
}

/* The blocks are too large for the per-thread cache, so each takes an arena's lock. */
static void *allocate(void *unused)
{
    char *blocks[64] = {0};
    for (size_t i = 0; !done; i++) {
        char **block = &blocks[i % 64];
        REQUIRE(!*block || **block == (char)(i - 64));
        free(*block);
        *block = malloc(2000 + i * 7919 % 200000);
        REQUIRE(*block != NULL);
        **block = (char)i;
        if (i % 1000 == 0) {
            sum(10);
        }
    }
    for (size_t i = 0; i < 64; i++) {
        free(blocks[i]);
    }
    return unused;
}

static void allocating(void)
{
    in_threads(allocate, THREADS);
}

static void inside(void)
{
    for (ready(); !done;) {
        sum(5000000);
    }
}

static void never_leaves(void)
{
    ready();
    OK(ecall_stay(eid, (int *)&done, 0));
}

static void only_ocalls(void)
{
    ready();
    OK(ecall_stay(eid, (int *)&done, 100000));
}

static void *one_call(void *unused)
{
    sum(1000);
    return unused;
}

/* Threads and children come and go. */
static void churn(void)
{
    for (ready(); !done;) {
        pthread_t thread;
        int status = -1;
        pid_t child = fork(); /* first, or it might inherit a uRTS lock that the thread holds */
        if (child == 0) {
            uint64_t result;
            ecall_sum(eid, &result, 1); /* passes any breakpoint that it inherited */
            _exit(0);
        }
        REQUIRE(pthread_create(&thread, NULL, one_call, NULL) == 0);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
        pthread_join(thread, NULL);
    }
}

/* The waits: each may end only because the input has. */

static void idle(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    ready();
    errno = MARK;
    REQUIRE((poll(&input, 1, 3600000) == 1 && errno == MARK) || done);
}

static void in_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    ready();
    REQUIRE(epoll_wait(epoll, &event, 1, -1) == 1 || done);
}

static void in_read(void)
{
    char byte;
    ready();
    REQUIRE(read(STDIN_FILENO, &byte, 1) == 0);
}

static void in_sleep(void)
{
    for (ready(); !done;) {
        REQUIRE(nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL) == 0 || done);
    }
}

static void in_futex(void)
{
    ready();
    REQUIRE(sem_wait(&finished) == 0);
}

static void in_sigsuspend(void)
{
    sigset_t all, none, after;
    sigfillset(&all);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &all, NULL);
    ready();
    sigsuspend(&none);
    sigprocmask(SIG_SETMASK, NULL, &after);
    REQUIRE(done && sigismember(&after, SIGIO));
}

/* Waits with a pattern in a vector register, and an unusual rounding mode. */
static void registers(void)
{
    uint64_t pattern[4] = {1, 2, 3, 4}, kept[4] = {0};
    char byte;
    if (!__builtin_cpu_supports("avx")) {
        in_read();
        return;
    }
    ready();
    __builtin_ia32_ldmxcsr(0x7F80); /* round towards zero */
    __asm__ volatile("vmovdqu %0, %%ymm9" : : "m"(pattern) : "xmm9");
    ssize_t got = read(STDIN_FILENO, &byte, 1);
    __asm__ volatile("vmovdqu %%ymm9, %0" : "=m"(kept));
    REQUIRE(got == 0 && memcmp(pattern, kept, sizeof kept) == 0);
    REQUIRE(__builtin_ia32_stmxcsr() == 0x7F80);
}

/* Waits that are not safe. */

static void wait_in_handler(int number)
{
    (void)number;
    in_read();
}

static void in_handler(void)
{
    struct sigaction action = {.sa_handler = wait_in_handler};
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR2);
}

static void *hold_lock(void *unused)
{
    pthread_mutex_lock(&held);
    sem_post(&finished);
    OK(ecall_stay(eid, (int *)&done, 0));
    pthread_mutex_unlock(&held);
    return unused;
}

static void on_lock(void)
{
    pthread_t holder;
    REQUIRE(pthread_create(&holder, NULL, hold_lock, NULL) == 0);
    sem_wait(&finished);
    ready();
    pthread_mutex_lock(&held);
    pthread_join(holder, NULL);
}

static void *outlive(void *unused)
{
    in_read();
    exit(0);
    return unused;
}

static void first_thread_exits(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, outlive, NULL) == 0);
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(busy),      {"malloc", allocating}, CASE(inside),      CASE(idle),
        CASE(churn),     CASE(never_leaves),     CASE(only_ocalls), CASE(in_epoll),
        CASE(in_read),   CASE(in_sleep),         CASE(in_futex),    CASE(in_sigsuspend),
        CASE(registers), CASE(in_handler),       CASE(on_lock),     CASE(first_thread_exits),
        {NULL, NULL},
    };
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART}, trap, trap_after;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* so that the tests also run under Yama */
    sem_init(&finished, 0, 0);
    sigaction(SIGIO, &action, NULL);
    sigaction(SIGRTMIN, &action, NULL);
    fcntl(STDIN_FILENO, F_SETOWN, getpid());
    fcntl(STDIN_FILENO, F_SETFL, O_ASYNC);
    eid = open_enclave();
    sum(10);
    sigaction(SIGTRAP, NULL, &trap);
    run_case(cases, argc, argv);
    sigaction(SIGTRAP, NULL, &trap_after);
    REQUIRE(trap.sa_handler == trap_after.sa_handler);
    sum(10);
    show("signals", signals);
    return 0;
}
