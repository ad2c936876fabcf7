/* The probe's clocks and cores. */
#include <config.h>

#include "probe.h"

#include <dirent.h>
#include <sched.h>
#include <time.h>

#include "util.h"

enum { MAX_THREADS = 64 };

static cpu_set_t allowed;
static clockid_t thread_clocks[MAX_THREADS];
static size_t n_threads;

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

uint64_t probe_wall_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

/* The process's own clock lags by up to a tick for a thread that runs on another core. */
void probe_find_threads(void)
{
    enum { PER_THREAD_SCHEDULER_CLOCK = 6 };
    DIR *tasks = opendir("/proc/self/task");
    ovs_assert(tasks);
    n_threads = 0;
    for (const struct dirent *task; n_threads < MAX_THREADS && (task = readdir(tasks));) {
        unsigned int id = 0;
        if (str_to_uint(task->d_name, 10, &id)) {
            thread_clocks[n_threads++] = (clockid_t)(~id << 3 | PER_THREAD_SCHEDULER_CLOCK);
        }
    }
    closedir(tasks);
}

uint64_t probe_cpu_ns(void)
{
    uint64_t total = 0;
    for (size_t i = 0; i < n_threads; i++) {
        total += read_clock(thread_clocks[i]);
    }
    return total;
}

void probe_pin(bool worker)
{
    int chosen = -1;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &allowed) && (chosen < 0 || worker)) {
            chosen = core;
        }
    }
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(chosen, &only);
    sched_setaffinity(0, sizeof only, &only);
}

OVS_CONSTRUCTOR(pin_the_switch)
{
    sched_getaffinity(0, sizeof allowed, &allowed);
    probe_pin(false);
}
