/* Usage: app CASE [NUMBER]. Each case has the enclave make OCalls, and prints what it sees. */
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>

#include "host_functions.h"

static sgx_enclave_id_t eid;
static long option;
static int flag;

/* Returns the ECall's result, and prints its status if it fails. */
static long ask_to(enum play which, long n)
{
    long result = 0;
    sgx_status_t status = play(eid, &result, which, n);
    if (status != SGX_SUCCESS) {
        say("status", status);
    }
    return result;
}

static pthread_t start(void *(*run)(void *), long argument)
{
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, run, (void *)argument));
    return thread;
}

static long sum_of_lanes(void *(*run)(void *))
{
    pthread_t threads[N_LANES];
    long sum = 0;
    for (long lane = 0; lane < N_LANES; lane++) {
        threads[lane] = start(run, lane);
    }
    for (long lane = 0; lane < N_LANES; lane++) {
        void *result;
        pthread_join(threads[lane], &result);
        sum += (long)result;
    }
    return sum;
}

static void await_waking(void)
{
    while (sem_wait(&woken)) {
    }
}

static void records(void)
{
    for (long round = 0; round < 4; round++) {
        say("round", round);
        ask_to(WRITE_RECORDS, 5);
    }
}

static void *pass_errnos(void *lane)
{
    long wrong = 0, number = 1000 + 100 * (long)lane;
    for (int round = 0; round < 8; round++) {
        errno = (int)number;
        wrong |= ask_to(PASS_ERRNO, number);
        wrong |= (errno != number + 5) << 6;
    }
    return (void *)wrong;
}

static void errno_alone(void)
{
    say("wrong", (long)pass_errnos(NULL));
}

static void errno_on_threads(void)
{
    say("wrong", sum_of_lanes(pass_errnos));
}

static void kept_errno(void)
{
    for (int round = 0; round < 4; round++) {
        say("errno", ask_to(KEEP_ERRNO, 77));
    }
}

static void *swap_errnos(void *lane)
{
    long wrong = 0, number = 1000 + 100 * (long)lane;
    for (int round = 0; round < 3; round++) {
        errno = (int)number;
        wrong += ask_to(SWAP_ERRNO, number);
        wrong += errno != number + 20;
    }
    return (void *)wrong;
}

static void hot_on_threads(void)
{
    say("wrong", sum_of_lanes(swap_errnos));
}

static void *take_turns(void *lane)
{
    return (void *)ask_to(TAKE_TURNS, (long)lane);
}

static void turns(void)
{
    say("end", sum_of_lanes(take_turns));
}

/* It leaves by a bare system call, since Intel's simulation runs it with the enclave's
 * thread-local storage. */
static void on_signal(int number)
{
    static const char text[] = "handled\n";
    (void)number;
    _exit(write(STDOUT_FILENO, text, sizeof text - 1) > 0 ? 9 : 10);
}

static void handle_crashes(void)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, before;
        REQUIRE(!sigaction(numbers[i], &action, &before));
        say("had a handler", before.sa_handler != SIG_DFL);
    }
}

static void give_stack(void)
{
    static char stack[1 << 17];
    REQUIRE(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
}

static void crash(void)
{
    ask_to(SAY, 1);
    ask_to((enum play)option, 0);
}

static void crash_with_handlers(void)
{
    give_stack();
    handle_crashes();
    crash();
}

static void crash_with_late_handlers(void)
{
    ask_to(SAY, 1);
    give_stack();
    handle_crashes();
    ask_to((enum play)option, 0);
}

static void crash_with_handlers_but_no_stack(void)
{
    handle_crashes();
    crash();
}

static void crash_with_late_signal(void)
{
    delay_us = 50000;
    ask_to(SAY, 1);
    say("had a handler", signal(SIGSEGV, on_signal) != SIG_DFL);
    ask_to(FAULT, 0);
}

static void *wait_inside(void *unused)
{
    say("the other thread's status", await_flag(eid, &flag));
    return unused;
}

static void stay_in_handler(int number)
{
    (void)number;
    sem_post(&woken);
    for (;;) {
        pause();
    }
}

static void *abort_inside(void *unused)
{
    ask_to(ABORT, 0);
    return unused;
}

/* The ECall after the crash fails, but it lets the enclave post again. */
static void crash_beside_thread(void)
{
    signal(SIGILL, stay_in_handler);
    pthread_t other = start(wait_inside, 0);
    await_waking();
    start(abort_inside, 0);
    await_waking();
    ask_to(SAY, 1);
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    pthread_join(other, NULL);
    _exit(0);
}

static void *set_flag(void *unused)
{
    await_waking();
    say("woken", 0);
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    return unused;
}

/* The pause is long enough for the watchdog to fall asleep. */
static void waits(void)
{
    for (int round = 0; round < 2; round++) {
        flag = 0;
        pthread_t other = start(set_flag, 0);
        OK(await_flag(eid, &flag));
        pthread_join(other, NULL);
        usleep(round ? 0 : 400000);
    }
}

static void *end_program(void *unused)
{
    await_waking();
    _exit(5);
    return unused;
}

static void endless(void)
{
    start(end_program, 0);
    ask_to((enum play)option, 0);
}

static void flood(void)
{
    ask_to(FLOOD, 400);
    ask_to(SAY, 6000);
}

static void odd_buffers(void)
{
    ask_to(DUMP_ODD_BUFFERS, 0);
}

/* Counts the secret's copies in the small mappings that are kept out of core dumps, as the
 * engine's are. */
static long count_secrets(void)
{
    unsigned char secret[SECRET_BYTES];
    memset(secret, SECRET_BYTE, sizeof secret);
    FILE *maps = fopen("/proc/self/smaps", "r");
    char line[PATH_MAX];
    uintptr_t from = 0, to = 0;
    long n = 0;
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t first = strtoul(line, &rest, 16);
        if (*rest == '-') {
            from = first;
            to = strtoul(rest + 1, NULL, 16);
        } else if (from && !strncmp(line, "VmFlags: rd wr", 14) && strstr(line, " dd") &&
                   to - from < 1 << 22) {
            n += memmem((void *)from, to - from, secret, sizeof secret) != NULL;
        }
    }
    fclose(maps);
    return n;
}

static void leftovers(void)
{
    ask_to(DUMP_SECRET, 0);
    OK(sgx_destroy_enclave(eid));
    say("secrets", count_secrets());
}

static void await_child(pid_t child)
{
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    say("child", status);
}

static void call_in(void)
{
    say("visited", inner(eid));
}

static void nested(void)
{
    on_visit = call_in;
    for (int round = 0; round < 4; round++) {
        ask_to(VISIT, 0);
    }
}

static void forks(void)
{
    nested();
    pid_t child = fork();
    if (!child) {
        ask_to(VISIT, 0);
        exit(0);
    }
    await_child(child);
    nested();
}

static void fork_and_wait(void)
{
    pid_t child = fork();
    if (!child) {
        say("in the child", 0);
        exit(0);
    }
    await_child(child);
}

static void forks_in_ocall(void)
{
    on_visit = fork_and_wait;
    for (int round = 0; round < 3; round++) {
        ask_to(VISIT, 0);
    }
}

static void say_goodbye(void)
{
    say("goodbye", 0);
}

static void exit_now(void)
{
    exit(6);
}

static void exits_in_ocall(void)
{
    atexit(say_goodbye);
    on_visit = exit_now;
    ask_to(option ? LEAVE : VISIT, 6);
}

static void closed_pipe(void)
{
    int ends[2];
    ask_to(SAY, 1);
    signal(SIGPIPE, SIG_DFL);
    REQUIRE(!pipe(ends) && !close(ends[0]) && dup2(ends[1], STDOUT_FILENO) >= 0);
    ask_to((enum play)option, 1);
    REQUIRE(put("too late") > 0);
}

static void questions(void)
{
    is_counting = (int)option;
    for (long round = 0; round < 12; round++) {
        ask_to(ASK, round < 8 ? 6 : 12);
    }
}

static void stale_by_post(void)
{
    for (long round = 0; round < 12; round++) {
        say("sizes", ask_to(ASK_AROUND_POST, round % 4 == 3 ? round : 0));
    }
}

static void *resize_for_other(void *round)
{
    return (void *)ask_to(RESIZE_FOR_OTHER, (long)round);
}

static void stale_by_thread(void)
{
    for (long round = 1; round <= 4; round++) {
        for (int lesson = 0; lesson < 3; lesson++) {
            ask_to(ASK_AROUND_THREAD, 0);
        }
        pthread_t other = start(resize_for_other, round);
        usleep(20000); /* the hazard needs the other thread to be inside first */
        say("sizes", ask_to(ASK_AROUND_THREAD, round));
        pthread_join(other, NULL);
    }
}

static void *ask_around_other(void *round)
{
    say("sizes", ask_to(ASK_AROUND_THREAD, (long)round));
    return NULL;
}

static void stale_by_child(void)
{
    for (int lesson = 0; lesson < 3; lesson++) {
        ask_to(ASK_AROUND_THREAD, 0);
    }
    pthread_t asker = start(ask_around_other, 1);
    usleep(50000); /* the hazard needs that thread to have its answers before the fork */
    pid_t child = fork();
    if (!child) {
        _exit((int)ask_to(RESIZE_FOR_OTHER, 1));
    }
    pthread_join(asker, NULL);
    await_child(child);
}

static void missing_file(void)
{
    static const long fills[] = {0, 1, 2, 0xa5, 0x5a, 0xff};
    for (size_t i = 0; i < sizeof fills / sizeof *fills; i++) {
        ask_to(ASK_FOR_MISSING, fills[i]);
    }
}

static void bad_seek(void)
{
    say("put", ask_to(SEEK_AND_PUT, 0));
    seek_error = -100;
    say("put", ask_to(SEEK_AND_PUT, 5));
    seek_error = 0;
    say("put", ask_to(SEEK_AND_PUT, 1));
}

static void negative_seek(void)
{
    say("put", ask_to(SEEK_AND_PUT, 0));
    say("put", ask_to(SEEK_AND_PUT, -1));
    say("put", ask_to(SEEK_AND_PUT, -5));
}

static void bad_last_seek(void)
{
    seek_error = -100;
    ask_to(SEEK_ALONE, 5);
    say("sought", ask_to(SEEK_ALONE, 5));
}

static void stray_seek(void)
{
    seek_error = 1;
    say("put", ask_to(SEEK_AND_PUT, 0));
    say("put", ask_to(SEEK_AND_PUT, 0));
}

static void everything(void)
{
    records();
    questions();
    stale_by_post();
    missing_file();
    odd_buffers();
    ask_to(FLOOD, 40);
    ask_to(DUMP_SECRET, 0);
    nested();
    negative_seek();
    errno_alone();
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(records),
        CASE(errno_alone),
        CASE(errno_on_threads),
        CASE(kept_errno),
        CASE(hot_on_threads),
        CASE(turns),
        CASE(crash),
        CASE(crash_with_handlers),
        CASE(crash_with_late_handlers),
        CASE(crash_with_handlers_but_no_stack),
        CASE(crash_with_late_signal),
        CASE(crash_beside_thread),
        CASE(waits),
        CASE(endless),
        CASE(flood),
        CASE(odd_buffers),
        CASE(leftovers),
        CASE(nested),
        CASE(forks),
        CASE(forks_in_ocall),
        CASE(exits_in_ocall),
        CASE(closed_pipe),
        CASE(questions),
        CASE(stale_by_post),
        CASE(stale_by_thread),
        CASE(stale_by_child),
        CASE(missing_file),
        CASE(bad_seek),
        CASE(negative_seek),
        CASE(bad_last_seek),
        CASE(stray_seek),
        CASE(everything),
        {NULL, NULL},
    };
    option = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    first_process = getpid();
    data_file = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    REQUIRE(data_file >= 0 && !sem_init(&woken, 0, 0));
    eid = open_enclave();
    run_case(cases, argc, argv);
    sgx_destroy_enclave(eid);
    return 0;
}
