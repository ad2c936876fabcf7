/* app ordinary|hot: prints what the HotCall runtime does on that route. */
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>

#include "../host.h"
#include "hotcall.h"
#include "runtime_u.h"

enum { ADD, NEGATE, LENGTH, SUM_WIDE, FILL, ASK, INSIDE, SECRET, ENTER };
enum { THREADS = 4, ROUNDS = 5000, N = 10 };

static sgx_enclave_id_t eid;
static struct hotcall *runtime;
static struct hotcall_graph graph;

int host_answer(int question)
{
    return question + 1;
}

static long long call(uint32_t id, uint64_t first, uint64_t second)
{
    uint64_t arguments[] = {first, second}, result = 0;
    OK(hotcall_call(runtime, id, arguments, 2, &result));
    return (long long)result;
}

static long long refusal(uint32_t id, uint64_t first, uint64_t second)
{
    return hotcall_call(runtime, id, (uint64_t[]){first, second}, 2, NULL);
}

static hotcall_value constant(uint64_t value)
{
    return hotcall_graph_constant(&graph, value);
}

static void calls(void)
{
    struct wide wide = {{1, 20, 300}};
    uint32_t values[3] = {0};
    show("signed_result", call(NEGATE, 7, 0));
    show("string", call(LENGTH, (uintptr_t) "four", 5));
    show("wide_value", call(SUM_WIDE, (uintptr_t)&wide, 0));
    call(FILL, (uintptr_t)values, 3);
    show("out_buffer", values[2]);
    show("ocall", call(ASK, 41, 0));

    uint64_t secret_address = (uint64_t)call(INSIDE, 0, 0);
    show("private", refusal(SECRET, 0, 0));
    show("runtime_itself", refusal(ENTER, 0, 0));
    show("unknown_id", refusal(1000, 0, 0));
    show("buffer_inside", refusal(FILL, secret_address, 1));
    show("wide_value_inside", refusal(SUM_WIDE, secret_address, 0));
}

/* results[i] = negate(values[i]); if that is below -5, add(values[i]). */
static void iterator(void)
{
    uint32_t values[N];
    uint64_t results[N] = {0};
    hotcall_graph_init(&graph);
    hotcall_list inputs = hotcall_graph_list(&graph, values, N, sizeof *values);
    hotcall_list outputs = hotcall_graph_list(&graph, results, N, sizeof *results);
    hotcall_value filled[] = {hotcall_graph_at(&graph, inputs, constant(0)), constant(N)};
    hotcall_graph_call(&graph, FILL, filled, 2);
    hotcall_value index = hotcall_graph_for_each(&graph, constant(N));
    hotcall_value value = hotcall_graph_get(&graph, inputs, index);
    hotcall_value negated = hotcall_graph_call(&graph, NEGATE, &value, 1);
    hotcall_graph_put(&graph, outputs, index, negated);
    hotcall_graph_if(&graph, negated, HOTCALL_LT, constant((uint64_t)-5));
    hotcall_graph_call(&graph, ADD, &value, 1);
    hotcall_graph_end(&graph);
    hotcall_graph_end(&graph);

    long long before = call(ADD, 0, 0);
    uint64_t sent = hotcall_count(runtime, HOTCALL_HOT) + hotcall_count(runtime, HOTCALL_ORDINARY);
    OK(hotcall_run(runtime, &graph, NULL));
    sent = hotcall_count(runtime, HOTCALL_HOT) + hotcall_count(runtime, HOTCALL_ORDINARY) - sent;
    show("graph_transitions", (long long)sent);
    show("graph_results", (long long)results[N - 1]);
    show("graph_branch", call(ADD, 0, 0) - before);
}

/* Each of these graphs begins with add(1), so the total shows whether any of it ran. */
static void begin(void)
{
    hotcall_graph_init(&graph);
    hotcall_value one = constant(1);
    hotcall_graph_call(&graph, ADD, &one, 1);
}

static void show_failure(const char *name)
{
    size_t node = 0;
    long long before = call(ADD, 0, 0), status = hotcall_run(runtime, &graph, &node);
    printf("%s %lld\n%s_node %zu\n%s_ran %lld\n", name, status, name, node, name,
           call(ADD, 0, 0) - before);
}

static void bad_graphs(void)
{
    uint64_t words[2] = {0};
    begin();
    hotcall_graph_call(&graph, SECRET, NULL, 0);
    show_failure("graph_private");

    begin();
    hotcall_graph_list(&graph, (void *)call(INSIDE, 0, 0), 1, 8);
    show_failure("list_inside");

    begin();
    hotcall_graph_list(&graph, words, SIZE_MAX / 4, 8);
    show_failure("list_overflows");

    begin();
    hotcall_graph_get(&graph, hotcall_graph_list(&graph, words, 2, 8), constant(2));
    show_failure("past_the_end");

    begin();
    hotcall_graph_put(&graph, hotcall_graph_list(&graph, words, 1, 16), constant(0), constant(0));
    show_failure("wide_store");

    begin();
    hotcall_graph_for_each(&graph, constant(UINT64_MAX));
    hotcall_graph_end(&graph);
    show_failure("endless");

    begin();
    hotcall_graph_call(&graph, NEGATE, &(hotcall_value){200}, 1);
    show_failure("unset_value");

    begin();
    hotcall_graph_for_each(&graph, constant(1));
    hotcall_graph_end(&graph);
    graph.nodes[1].length = 1;
    show_failure("body_too_long");
}

static void *add_many(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        call(ADD, 1, 0);
    }
    return unused;
}

static void lifetime(enum hotcall_route route)
{
    pthread_t threads[THREADS];
    long long before = call(ADD, 0, 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, add_many, NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    show("threads", call(ADD, 0, 0) - before);

    usleep(50000); /* the worker goes to sleep, and must be woken again */
    for (uint64_t hot = hotcall_count(runtime, route); hotcall_count(runtime, route) == hot;) {
        call(ADD, 0, 0);
    }
    show("went_hot", hotcall_count(runtime, HOTCALL_HOT) > 0);

    int status;
    fflush(stdout);
    if (fork() == 0) {
        _exit((int)refusal(ADD, 0, 0));
    }
    wait(&status);
    show("after_fork", WEXITSTATUS(status));
}

/* Looks each letter up, stores it on a miss, and gives the hits as a decimal number of 1s. */
static long long hits(struct hotcall_cache *cache, const char *keys)
{
    long long found = 0;
    for (; *keys; keys++) {
        char value = 0;
        uint64_t ticket;
        bool hit = hotcall_cache_find(cache, keys, 1, &value, 1, &ticket);
        REQUIRE(!hit || value == *keys);
        if (!hit) {
            hotcall_cache_store(cache, ticket, keys, 1, keys, 1);
        }
        found = 10 * found + hit;
    }
    return found;
}

static void caches(void)
{
    struct hotcall_cache *fifo = hotcall_cache_create(2, 1, 1, HOTCALL_FIFO);
    struct hotcall_cache *lru = hotcall_cache_create(2, 1, 1, HOTCALL_LRU);
    char value;
    uint64_t ticket;
    show("fifo", hits(fifo, "abaca"));
    show("lru", hits(lru, "abaca"));
    hotcall_cache_forget(lru, "a", 1);
    show("forget", hits(lru, "ca"));
    hotcall_cache_find(lru, "z", 1, &value, 1, &ticket);
    hotcall_cache_clear(lru);
    hotcall_cache_store(lru, ticket, "z", 1, "z", 1);
    show("stale_store_and_clear", hits(lru, "zca"));
    hotcall_cache_destroy(fifo);
    hotcall_cache_destroy(lru);
}

int main(int argc, char **argv)
{
    enum hotcall_route route = argc > 1 && *argv[1] == 'h' ? HOTCALL_HOT : HOTCALL_ORDINARY;
    eid = open_enclave();
    runtime = hotcall_open(eid, hotcall_enter, route);
    lifetime(route);
    calls();
    iterator();
    bad_graphs();
    caches();
    hotcall_close(runtime);
    OK(sgx_destroy_enclave(eid));
    return 0;
}
