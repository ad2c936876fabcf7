/* callfold-inject LIBRARY FUNCTION ARGUMENT PID MEMORY_FD TIMEOUT_MS LANDMARK... [POINT...]
 *
 * The landmarks are the addresses of `struct job`, in its order. Prints one verdict, which
 * tracer/injection.py puts into words. Gives up when standard input closes, as it also does if the
 * recorder is killed; no signal but SIGKILL ends it before it has cleaned up. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "injector.h"

enum { FIRST_LANDMARK = 7, FIRST_POINT = 15 };
enum { SCAN_MS = 10, CALL_MS = 30000, GRACE_MS = 2000, STOPS_PER_TURN = 64 };

struct job job;

static char verdict[1100];
static int stops; /* readable when a thread has stopped */
static bool abandoned;

bool searching(void)
{
    return !*verdict && !borrowed;
}

void conclude(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*verdict) {
        vsnprintf(verdict, sizeof verdict, format, arguments);
    }
    va_end(arguments);
}

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void serve_stops(void)
{
    struct pollfd inputs[] = {{stops, POLLIN, 0}, {abandoned ? -1 : STDIN_FILENO, POLLIN, 0}};
    struct signalfd_siginfo ignored;
    int served = 0, status;
    for (pid_t tid; served < STOPS_PER_TURN && (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;
         served++) {
        threads_handle(tid, status);
    }
    poll(inputs, 2, served ? 0 : SCAN_MS);
    abandoned |= inputs[1].revents != 0;
    while (read(stops, &ignored, sizeof ignored) > 0) {
    }
}

/* A waiting thread is tried first, since that takes no breakpoint. */
static void search(int64_t timeout_ms)
{
    int64_t start = now_ms(), scanned = start;
    threads_scan(false);
    if (!threads_asked()) {
        threads_scan(true);
    }
    for (serve_stops(); searching(); serve_stops()) {
        if (!same_program()) {
            conclude("gone");
        } else if (abandoned || now_ms() - start >= timeout_ms) {
            conclude("timeout");
        } else if (now_ms() - scanned >= SCAN_MS) {
            threads_scan(true);
            scanned = now_ms();
        }
        if (!searching()) {
            break;
        }
    }
}

/* A call that takes too long can be left to itself; a breakpoint cannot. */
static void finish(void)
{
    int64_t deadline = now_ms() + CALL_MS;
    threads_release();
    while (threads_armed() || ((borrowed || threads_asked()) && now_ms() < deadline)) {
        if ((abandoned || !borrowed) && deadline > now_ms() + GRACE_MS) {
            deadline = now_ms() + GRACE_MS;
        }
        serve_stops();
    }
    conclude("unfinished");
}

static void block_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    signal(SIGCHLD, SIG_DFL); /* if it is inherited as ignored, stops are not announced */
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    stops = signalfd(-1, &signals, SFD_NONBLOCK);
}

int main(int argc, char **argv)
{
    if (argc < FIRST_POINT) {
        fputs("callfold-inject is run by `callfold record -p`\n", stderr);
        return 2;
    }
    block_signals();
    uint64_t numbers[argc];
    for (int i = 0; i < argc; i++) {
        numbers[i] = strtoull(argv[i], NULL, 10);
    }
    const uint64_t *landmarks = numbers + FIRST_LANDMARK;
    job = (struct job){
        .library = argv[1],
        .function = argv[2],
        .argument = argv[3],
        .pid = (pid_t)numbers[4],
        .memory = (int)numbers[5],
        .dlopen = landmarks[0],
        .dlsym = landmarks[1],
        .dlerror = landmarks[2],
        .errno_location = landmarks[3],
        .libc_start = landmarks[4],
        .libc_end = landmarks[5],
        .signal_return = landmarks[6],
        .padding = landmarks[7],
        .points = numbers + FIRST_POINT,
        .n_points = (size_t)argc - FIRST_POINT,
    };
    search((int64_t)numbers[6]);
    finish();
    job.points = NULL;
    puts(verdict);
    return 0;
}
