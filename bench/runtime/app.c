/* Times the HotCall runtime, and the ping-pong that is its physical limit. */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../timing.h"
#include "hotcall.h"
#include "runtime_u.h"

enum { INCREMENT = 0, CALLS = 20000, GRAPH_CALLS = 16, ELEMENTS = 1000, KEYS = 64 };

static sgx_enclave_id_t eid;
static struct hotcall *runtime;
static _Alignas(128) _Atomic int ball;

static void *return_balls(void *unused)
{
    for (int i = 0; i < 2 * CALLS; i++) {
        while (atomic_load_explicit(&ball, memory_order_acquire) != 1) {
            __builtin_ia32_pause();
        }
        atomic_store_explicit(&ball, 0, memory_order_release);
    }
    return unused;
}

static double time_ping_pong(void)
{
    pthread_t other;
    double start = 0;
    usleep(5000); /* the worker falls asleep, and frees its core */
    pthread_create(&other, NULL, return_balls, NULL);
    for (int i = 0; i < 2 * CALLS; i++) {
        start = i == CALLS ? now() : start; /* the first half lets the threads settle */
        atomic_store_explicit(&ball, 1, memory_order_release);
        while (atomic_load_explicit(&ball, memory_order_acquire) != 0) {
            __builtin_ia32_pause();
        }
    }
    double time = (now() - start) / CALLS;
    pthread_join(other, NULL);
    return time;
}

static double time_ecall(void)
{
    double start = now();
    for (uint64_t i = 0, result; i < CALLS / 10; i++) {
        check(increment(eid, &result, i));
    }
    return 10 * (now() - start) / CALLS;
}

static void make_hot_calls(void)
{
    for (uint64_t i = 0, result; i < CALLS; i++) {
        check(hotcall_call(runtime, INCREMENT, &i, 1, &result));
    }
}

static double time_hot_call(void)
{
    make_hot_calls(); /* wakes the worker */
    double start = now();
    make_hot_calls();
    return (now() - start) / CALLS;
}

static double time_graph(const struct hotcall_graph *graph, int calls, int runs)
{
    make_hot_calls();
    double start = now();
    for (int i = 0; i < runs; i++) {
        check(hotcall_run(runtime, graph, NULL));
    }
    return (now() - start) / runs / calls;
}

static double time_sequence(void)
{
    struct hotcall_graph graph;
    hotcall_graph_init(&graph);
    hotcall_value value = hotcall_graph_constant(&graph, 0);
    for (int i = 0; i < GRAPH_CALLS; i++) {
        value = hotcall_graph_call(&graph, INCREMENT, &value, 1);
    }
    return time_graph(&graph, GRAPH_CALLS, 2000);
}

static double time_iterator(void)
{
    static uint64_t elements[ELEMENTS];
    struct hotcall_graph graph;
    hotcall_graph_init(&graph);
    hotcall_list list = hotcall_graph_list(&graph, elements, ELEMENTS, sizeof *elements);
    hotcall_value index = hotcall_graph_for_each(&graph, hotcall_graph_constant(&graph, ELEMENTS));
    hotcall_value element = hotcall_graph_get(&graph, list, index);
    hotcall_graph_call(&graph, INCREMENT, &element, 1);
    hotcall_graph_end(&graph);
    return time_graph(&graph, ELEMENTS, 200);
}

static double time_cache_hit(void)
{
    struct hotcall_cache *cache = hotcall_cache_create(KEYS, 8, 8, HOTCALL_LRU);
    double start = now();
    for (uint64_t i = 0, value = 0, ticket; i < CALLS; i++) {
        uint64_t key = i % KEYS;
        if (!hotcall_cache_find(cache, &key, sizeof key, &value, sizeof value, &ticket)) {
            hotcall_cache_store(cache, ticket, &key, sizeof key, &value, sizeof value);
        }
    }
    double time = (now() - start) / CALLS;
    hotcall_cache_destroy(cache);
    return time;
}

int main(int argc, char **argv)
{
    static const struct timed cases[] = {
        {"ping_pong", time_ping_pong}, {"ecall", time_ecall},       {"hot_call", time_hot_call},
        {"sequence", time_sequence},   {"iterator", time_iterator}, {"cache_hit", time_cache_hit},
    };
    if (argc != 2) {
        return 2;
    }
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    runtime = hotcall_open(eid, hotcall_enter, HOTCALL_HOT);
    time_cases(cases, sizeof cases / sizeof *cases);
    hotcall_close(runtime);
    return 0;
}
