/* app ENCLAVE: times the HotCall runtime and its yardsticks. Graphs are built anew for each run.
 * app ENCLAVE lone: times a call that comes after a pause, on each route with a worker.
 * app ENCLAVE CORES CALLERS: times it with no core to spare, or with no callers, idle. */
#include <sched.h>

#include "bare_cache.h"
#include "ping_pong.h"
#include "runtime_hotcall_u.h"

enum { CALLS = 5000, GRAPH_CALLS = 16, ELEMENTS = 1000, RUNS = 100, KEYS = 64, MAX_CALLERS = 8 };

static long callers;
static sgx_enclave_id_t eid;
static struct hotcall *runtime, *dedicated;
static struct hotcall_report report;
static uint64_t elements[ELEMENTS], results[ELEMENTS];

/* Times `runs` of something that makes `calls` calls, once the worker is up and caches are warm. */
static double per_call(void (*run)(void), int runs, int calls)
{
    uint64_t wanted = hotcall_count(runtime, HOTCALL_HOT) + 1000, result;
    for (double limit = now() + 3e8;
         hotcall_count(runtime, HOTCALL_HOT) < wanted && now() < limit;) {
        check(HOTCALL_NOW(runtime, increment, &result, 0));
    }
    run();
    double start = now();
    for (int i = 0; i < runs; i++) {
        run();
    }
    check(report.status);
    return (now() - start) / runs / calls;
}

#define TIMED(name, runs, calls)                                                                   \
    static void name(void);                                                                        \
    static double time_##name(void)                                                                \
    {                                                                                              \
        return per_call(name, runs, calls);                                                        \
    }                                                                                              \
    static void name(void)

TIMED(ecall, CALLS / 10, 1)
{
    check(increment(eid, results, 1));
}

TIMED(hot_call, CALLS, 1)
{
    check(HOTCALL_NOW(runtime, increment, results, 1));
}

TIMED(sequence, CALLS / 5, GRAPH_CALLS)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_LET(value, HOTCALL(increment, 0));
        for (int i = 1; i < GRAPH_CALLS; i++) {
            HOTCALL_SET(value, HOTCALL(increment, value));
        }
    }
}

TIMED(bare_call, RUNS, ELEMENTS)
{
    check(HOTCALL_NOW(runtime, increment_bare, results, elements, ELEMENTS));
}

/* The branch keeps it from being run as an iterator. */
TIMED(loop, RUNS, ELEMENTS)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, ELEMENTS) {
            HOTCALL_IF (1) {
                HOTCALL(increment, HOTCALL_GET(elements, ELEMENTS, i));
            }
        }
    }
}

TIMED(for_each, RUNS, ELEMENTS)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR_EACH (element, elements, ELEMENTS) {
            HOTCALL(increment, element);
        }
    }
}

TIMED(map, RUNS, ELEMENTS)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_MAP(results, element, elements, ELEMENTS, HOTCALL(increment, element));
    }
}

TIMED(bare_bridge, RUNS / 10, ELEMENTS)
{
    static _Alignas(128) uintptr_t ms[16] = {0, (uintptr_t)elements};
    check(HOTCALL_NOW(runtime, first_of_bare, ms, ELEMENTS));
}

TIMED(buffer, RUNS / 10, ELEMENTS)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, ELEMENTS) {
            HOTCALL(first_of, elements);
        }
    }
}

static double time_cache_hit(void)
{
    struct hotcall_cache *cache = hotcall_cache_create(KEYS, 16, 8, HOTCALL_LRU);
    double start = 0;
    for (uint64_t i = 0; i < KEYS + 4 * CALLS; i++) {
        start = i == KEYS ? now() : start;
        check(HOTCALL_CACHED(runtime, cache, increment, results, i % KEYS));
    }
    double time = (now() - start) / (4 * CALLS);
    hotcall_cache_destroy(cache);
    return time;
}

static void *call_for_a_while(void *through_runtime)
{
    uintptr_t calls = 0;
    for (double end = now() + 3e7; now() < end;) {
        for (uint64_t i = 0, result; i < 32; i++, calls++) {
            check(through_runtime ? HOTCALL_NOW(runtime, increment, &result, i)
                                  : increment(eid, &result, i));
        }
    }
    return (void *)calls;
}

static double time_crowd(struct hotcall *through)
{
    pthread_t threads[MAX_CALLERS];
    double start = now(), calls = 0;
    for (int i = 0; i < callers; i++) {
        pthread_create(&threads[i], NULL, call_for_a_while, through);
    }
    for (int i = 0; i < callers; i++) {
        void *made;
        pthread_join(threads[i], &made);
        calls += (double)(uintptr_t)made;
    }
    return (now() - start) / calls;
}

static double time_crowd_plain(void)
{
    return time_crowd(NULL);
}

static double time_crowd_hot(void)
{
    return time_crowd(runtime);
}

static sgx_status_t no_ocall(void *ms)
{
    return ms ? SGX_SUCCESS : SGX_ERROR_UNEXPECTED;
}

/* The share of a core that both workers take, from the end of a burst. */
static void print_idle(void)
{
    check(hotcall_choose_ocall(runtime, 0, no_ocall));
    time_hot_call();
    double start = now(), used = (double)clock();
    sleep(1);
    printf("idle %.4f\n", ((double)clock() - used) * 1e9 / CLOCKS_PER_SEC / (now() - start));
}

/* The pause is long enough for the hot route's worker to fall asleep. This thread stays awake. */
static double time_lone_call(struct hotcall *through)
{
    for (double end = now() + 1e6; now() < end;) {
    }
    double start = now();
    check(HOTCALL_NOW(through, increment, results, 1));
    return now() - start;
}

static double time_lone_hot(void)
{
    return time_lone_call(runtime);
}

static double time_lone_dedicated(void)
{
    return time_lone_call(dedicated);
}

static void time_lone_calls(void)
{
    static const struct timed lone[] = {{"hot", time_lone_hot}, {"dedicated", time_lone_dedicated}};
    dedicated = hotcall_open(eid, hotcall_enter, HOTCALL_DEDICATED);
    check(HOTCALL_NOW(dedicated, increment, results, 1));
    usleep(50000); /* for the scheduler to give the worker its own core */
    time_cases(lone, sizeof lone / sizeof *lone);
    hotcall_close(dedicated);
}

static void keep_cores(long n)
{
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (size_t core = 0; CPU_COUNT(&cores) > n; core++) {
        CPU_CLR(core, &cores);
    }
    sched_setaffinity(0, sizeof cores, &cores);
}

int main(int argc, char **argv)
{
    static const struct timed alone[] = {
        {"ping_pong", time_ping_pong},
        {"hot_call", time_hot_call},
        {"sequence", time_sequence},
        {"bare_call", time_bare_call},
        {"loop", time_loop},
        {"for_each", time_for_each},
        {"map", time_map},
        {"bare_bridge", time_bare_bridge},
        {"buffer", time_buffer},
        {"bare_hit", time_bare_hit},
        {"cache_hit", time_cache_hit},
        {"ecall", time_ecall},
    };
    static const struct timed crowd[] = {{"plain", time_crowd_plain}, {"hot", time_crowd_hot}};
    callers = argc == 4 ? strtol(argv[3], NULL, 10) : 0;
    if (argc < 2 || argc > 4 || callers > MAX_CALLERS) {
        return 2;
    }
    if (argc == 4) {
        keep_cores(strtol(argv[2], NULL, 10));
    }
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    runtime = hotcall_open(eid, hotcall_enter, HOTCALL_HOT);
    if (argc == 2) {
        time_cases(alone, sizeof alone / sizeof *alone);
    } else if (argc == 3) {
        time_lone_calls();
    } else if (callers) {
        time_cases(crowd, sizeof crowd / sizeof *crowd);
    } else {
        print_idle();
    }
    hotcall_close(runtime);
    return 0;
}
