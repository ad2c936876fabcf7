/* app CASE: one thing that a program may do to a tracer. The enclave has four TCSs. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "../host.h"
#include "hazards_u.h"

enum { THREADS = 4 };
enum visit { RETURN, NEST, DIE, CRASH, HOLD, JUMP, SIGNAL };

static sgx_enclave_id_t eid;
static char **arguments;
static pthread_barrier_t held;
static jmp_buf outside;
static atomic_int handled;

void host_tock(uint64_t value)
{
    (void)value;
}

void host_started(const char *message)
{
    (void)message;
}

int host_visit(int what)
{
    switch (what) {
    case NEST:
        OK(nested(eid, NULL, 1));
        break;
    case DIE:
    case CRASH:
        raise(what == DIE ? SIGKILL : SIGABRT);
        break;
    case HOLD:
        pthread_barrier_wait(&held);
        pthread_barrier_wait(&held);
        break;
    case JUMP:
        longjmp(outside, 1);
    case SIGNAL:
        raise(SIGUSR1);
        break;
    default:
        break;
    }
    errno = EDOM;
    return 10 + what;
}

static inline __attribute__((always_inline)) void tick_inlined(uint64_t value)
{
    OK(tick(eid, NULL, value)); /* the one tick */
}

static __attribute__((noinline)) void ticks(uint64_t n)
{
    for (uint64_t i = 0; i < n; i++) {
        tick_inlined(i); /* the loop of ticks */
    }
}

static void show_counts(void)
{
    uint64_t counts[2];
    OK(read_counts(eid, counts));
    show("tick", (long long)counts[0]);
    show("host_tock", (long long)counts[1]);
}

static void *tick_thread(void *n)
{
    ticks((uintptr_t)n);
    return NULL;
}

static void few(void)
{
    ticks(20);
}

static void four_threads(void)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, tick_thread, (void *)(5000 + 1000 * i));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    show_counts();
}

static void thread_churn(void)
{
    for (int i = 0; i < 600; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, tick_thread, (void *)1);
        pthread_join(thread, NULL);
    }
}

/* Goes on after each line of input, and ends with the input. */
static void in_bursts(void)
{
    char line[32];
    do {
        ticks(strtoull(arguments[2], NULL, 10));
        puts("waiting");
        fflush(stdout);
    } while (fgets(line, sizeof line, stdin));
    show_counts();
}

static void nest(void)
{
    OK(visit(eid, NULL, NEST));
}

static void killed(void)
{
    ticks(1000);
    visit(eid, NULL, DIE);
}

static void crashed(void)
{
    ticks(1000);
    visit(eid, NULL, CRASH);
}

static void daemonize(void)
{
    ticks(1);
    REQUIRE(daemon(0, 0) == 0);
    for (int fd = 3; fd < 1024; fd++) {
        close(fd);
    }
    usleep(100000); /* its parent is long gone */
    eid = open_enclave();
    ticks(5);
}

static void forked_workers(void)
{
    ticks(1);
    for (int i = 0; i < 3; i++) {
        if (fork() == 0) {
            sgx_status_t status = tick(eid, NULL, 0); /* Intel's simulation loses the enclave */
            REQUIRE(status == SGX_SUCCESS || status == SGX_ERROR_ENCLAVE_LOST);
            eid = open_enclave();
            ticks(2);
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        REQUIRE(status == 0);
    }
    ticks(1);
}

static void executes(void)
{
    ticks(3);
    execl("/proc/self/exe", "app", "few", NULL);
}

static void *spin_forever(void *unused)
{
    while (tick(eid, NULL, 0) == SGX_SUCCESS) {
        handled = 1;
    }
    return unused;
}

static void leaves_workers_spinning(void)
{
    pthread_t thread;
    ticks(1);
    pthread_create(&thread, NULL, spin_forever, NULL);
    pthread_create(&thread, NULL, spin_forever, NULL);
    while (!handled) {
        usleep(20000);
    }
}

static void *hold(void *status)
{
    *(sgx_status_t *)status = visit(eid, NULL, HOLD);
    return NULL;
}

/* Runs `action` while `n` threads wait in an OCall. Gives the first one's status. */
static sgx_status_t while_held(int n, void (*action)(void))
{
    pthread_t threads[THREADS];
    sgx_status_t statuses[THREADS];
    ticks(1);
    pthread_barrier_init(&held, NULL, (unsigned)n + 1);
    for (int i = 0; i < n; i++) {
        pthread_create(&threads[i], NULL, hold, &statuses[i]);
    }
    pthread_barrier_wait(&held);
    action();
    pthread_barrier_wait(&held);
    for (int i = 0; i < n; i++) {
        pthread_join(threads[i], NULL);
    }
    return statuses[0];
}

static void tick_in_vain(void)
{
    for (int i = 0; i < 9; i++) {
        REQUIRE(tick(eid, NULL, 0) == SGX_ERROR_OUT_OF_TCS);
    }
}

static void out_of_tcs(void)
{
    OK(while_held(THREADS, tick_in_vain));
}

static void destroy(void)
{
    OK(sgx_destroy_enclave(eid));
}

static void destroyed_in_a_call(void)
{
    show("status", while_held(1, destroy));
}

static void every_way_to_create(void)
{
    struct stat file;
    int fd = open(arguments[2], O_RDONLY);
    REQUIRE(fstat(fd, &file) == 0);
    size_t size = (size_t)file.st_size;
    uint8_t *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    ticks(1);
    destroy();
    OK(sgx_create_enclave_ex(arguments[2], 1, NULL, NULL, &eid, NULL, 0, NULL));
    ticks(2);
    destroy();
    OK(sgx_create_enclave_from_buffer_ex(image, size, 1, &eid, NULL, 0, NULL));
    ticks(3);
}

static void jumps_out(void)
{
    if (!setjmp(outside)) {
        visit(eid, NULL, JUMP);
    }
    eid = open_enclave(); /* the first one still waits for its OCall */
    ticks(3);
    fflush(stdout);
    _exit(0);
}

static void tick_in_handler(int number)
{
    (void)number;
    tick(eid, NULL, 0); // NOLINT(bugprone-signal-handler,cert-sig30-c): the hazard under test
    handled++;
}

static void signal_in_an_ocall(void)
{
    signal(SIGUSR1, tick_in_handler);
    OK(visit(eid, NULL, SIGNAL));
}

/* The handler's ECall may be refused, or come while the tracer is busy. */
static void signal_storm(void)
{
    long long made = 1;
    ticks(1);
    signal(SIGALRM, tick_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (; handled < 500; made++) {
        OK(tick(eid, NULL, 0));
    }
    signal(SIGALRM, SIG_IGN);
    show("tick", made + handled);
}

static atomic_int interrupted;

static void interrupt(int number)
{
    interrupted = number;
}

static void signal_in_an_ecall(void)
{
    signal(SIGALRM, interrupt);
    ticks(1);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 20000}}, NULL);
    OK(spin(eid, (int *)&interrupted));
}

/* Prints all that the program can see of each call, for comparing with an untraced run. */
static void bad_pointers(void)
{
    static char text[8] = "secret!";
    char *gone = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int result = 0;
    OK(reverse(eid, gone, gone, 8));
    munmap(gone, 4096);
    errno = E2BIG;
    show("no_enclave", reverse(0, gone, gone, 8));
    show("wraps", reverse(eid, text, text, SIZE_MAX));
    show("wild_and_wraps", reverse(eid, (char *)16, text, SIZE_MAX - 8));
    show("wild_struct", sgx_ecall(0, 0, NULL, (void *)16));
    show("wild_unchecked", peek(eid, &result, (int *)16));
    OK(reverse(eid, text, text, 7));
    show("errno", errno);
    show("next_descriptor", dup(0));
}

static void deletes_itself(void)
{
    REQUIRE(unlink(arguments[0]) == 0);
    ticks(20);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {CASE(few),
                                              CASE(four_threads),
                                              CASE(thread_churn),
                                              CASE(in_bursts),
                                              CASE(nest),
                                              CASE(killed),
                                              CASE(crashed),
                                              CASE(daemonize),
                                              CASE(forked_workers),
                                              CASE(executes),
                                              CASE(leaves_workers_spinning),
                                              CASE(out_of_tcs),
                                              CASE(destroyed_in_a_call),
                                              CASE(every_way_to_create),
                                              CASE(jumps_out),
                                              CASE(signal_in_an_ocall),
                                              CASE(signal_storm),
                                              CASE(signal_in_an_ecall),
                                              CASE(bad_pointers),
                                              CASE(deletes_itself),
                                              {NULL, NULL}};
    arguments = argv;
    eid = open_enclave();
    run_case(cases, argc, argv);
    return 0;
}
