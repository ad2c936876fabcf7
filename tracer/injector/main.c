/* callfold-inject LIBRARY FUNCTION ARGUMENT PID MEMORY_FD TIMEOUT_MS ADDRESS... [POINT...]
 *
 * The ADDRESS arguments are those of `struct job`, in its order, and each POINT is a safe point.
 * The injector prints one result line, which injection.py turns into a message. With an empty
 * FUNCTION it calls nothing, and prints the process's seccomp filters before that line.
 *
 * It gives up when its standard input closes, which also happens if the recorder is killed. No
 * signal but SIGKILL ends it before it has cleaned up. */
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "injector.h"

enum { FIRST_ADDRESS = 7, FIRST_POINT = 15 };
enum { SCAN_MS = 10, CALL_MS = 30000, GRACE_MS = 2000, STOPS_PER_TURN = 64 };

struct job job;

static char result[1100];
static int stops;      /* a signalfd that is readable when a thread has stopped */
static bool abandoned; /* standard input has closed */

bool searching(void)
{
    return !*result && !borrowed;
}

void conclude(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*result) {
        vsnprintf(result, sizeof result, format, arguments);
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

/* Looks for a thread to borrow. A waiting thread is tried first, as it needs no breakpoint. */
static void search(int64_t timeout_ms)
{
    int64_t start = now_ms(), scanned = start;
    threads_scan(false);
    if (!threads_any_stop_requested()) {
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

/* Waits for the call to return and for the threads to be released. A slow call is abandoned at the
 * deadline, but the wait for armed threads has none: a breakpoint must never be left behind. */
static void finish(void)
{
    int64_t deadline = now_ms() + CALL_MS;
    threads_release();
    while (threads_any_armed() ||
           ((borrowed || threads_any_stop_requested()) && now_ms() < deadline)) {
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
    signal(SIGCHLD, SIG_DFL); /* an inherited SIG_IGN would keep stops from being announced */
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
    const uint64_t *addresses = numbers + FIRST_ADDRESS;
    job = (struct job){
        .library = argv[1],
        .function = argv[2],
        .argument = argv[3],
        .pid = (pid_t)numbers[4],
        .memory = (int)numbers[5],
        .dlopen = addresses[0],
        .dlsym = addresses[1],
        .dlerror = addresses[2],
        .errno_location = addresses[3],
        .libc_start = addresses[4],
        .libc_end = addresses[5],
        .signal_return = addresses[6],
        .padding = addresses[7],
        .points = numbers + FIRST_POINT,
        .n_points = (size_t)argc - FIRST_POINT,
    };
    search((int64_t)numbers[6]);
    finish();
    job.points = NULL;
    puts(result);
    return 0;
}
