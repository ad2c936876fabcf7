/* The program behind `callfold calibrate`. It prints samples of the cost of each kind of call, in
 * nanoseconds, first with the processor's caches warm and then with them cold. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "hotcall.h"
#include "probe_u.h"
#include "sgx_urts.h"

enum { PASS = 0, ROUNDS = 31, WARM_CALLS = 100, GRAPH_CALLS = 64, EXTRA_CALLS = 16, LINE = 64 };

static sgx_enclave_id_t eid, folded; /* the engine applies a plan only to `folded` */
static bool cold;
static volatile char *sweep; /* writing to all of this buffer makes the processor's caches cold */
static size_t sweep_bytes;
static double started, elapsed;

static void require(bool holds, const char *failure)
{
    if (!holds) {
        fprintf(stderr, "%s\n", failure);
        exit(1);
    }
}

static void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        fprintf(stderr, "the enclave failed with SGX error %#x\n", status);
        exit(1);
    }
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

/* The processor's caches are cold for one call only. With warm caches, a sample times many calls,
 * which hides the cost of reading the clock. */
static int calls_per_sample(void)
{
    return cold ? 1 : WARM_CALLS;
}

void host_start(void)
{
    for (size_t i = 0; cold && i < sweep_bytes; i += LINE) {
        sweep[i]++;
    }
    now(); /* the clock's own code must not be cold */
    started = now();
}

void host_stop(void)
{
    elapsed = now() - started;
}

void host_empty(void)
{
}

void host_take(void *data, size_t size)
{
    (void)data, (void)size;
}

void host_give(void *data, size_t size)
{
    (void)data, (void)size;
}

void host_update(void *data, size_t size)
{
    (void)data, (void)size;
}

static double time_ecall(enum direction direction, size_t size)
{
    static _Alignas(LINE) char data[PAYLOAD_BYTES];
    sgx_status_t (*const calls[])(sgx_enclave_id_t, void *, size_t) = {NULL, take, give, update};
    host_start();
    for (int i = 0; i < calls_per_sample(); i++) {
        check(calls[direction] ? calls[direction](eid, data, size) : empty(eid));
    }
    host_stop();
    return elapsed / calls_per_sample();
}

/* Returns the time of one OCall. The return from host_start() and the call of host_stop() are timed
 * too, and add up to one OCall without a buffer. So one such OCall fewer is made. */
static double time_ocall(enum direction direction, size_t size)
{
    int calls = direction == NO_BUFFER ? calls_per_sample() - 1 : calls_per_sample();
    check(make_ocalls(eid, direction, size, calls));
    return elapsed / calls_per_sample();
}

/* Returns the cost of an empty ECall for NO_BUFFER, or else the extra cost of each KiB of
 * buffer. */
static double ecall_cost(enum direction direction)
{
    double bare = time_ecall(direction, 0);
    return direction ? (time_ecall(direction, PAYLOAD_BYTES) - bare) * 1024 / PAYLOAD_BYTES : bare;
}

static double ocall_cost(enum direction direction)
{
    double bare = time_ocall(direction, 0);
    return direction ? (time_ocall(direction, PAYLOAD_BYTES) - bare) * 1024 / PAYLOAD_BYTES : bare;
}

static struct hotcall *open_runtime(enum hotcall_route route)
{
    struct hotcall *runtime = hotcall_open(eid, hotcall_enter, route);
    require(runtime, "cannot start the HotCall runtime");
    return runtime;
}

/* Returns the cost of a hot call, or -1 if a warm call fell back to an ECall because the worker had
 * no core. In a cold sample the worker is asleep, as it is after any long pause. */
static double hot_call_cost(enum direction unused)
{
    struct hotcall *runtime = open_runtime(HOTCALL_HOT);
    uint64_t value = unused, result;
    for (double limit = now() + 2e7; hotcall_count(runtime, HOTCALL_HOT) < 10 && now() < limit;) {
        check(hotcall_call(runtime, PASS, &value, 1, &result));
    }
    uint64_t fallbacks = hotcall_count(runtime, HOTCALL_ORDINARY);
    host_start();
    for (int i = 0; i < calls_per_sample(); i++) {
        check(hotcall_call(runtime, PASS, &value, 1, &result));
    }
    host_stop();
    bool fell_back = hotcall_count(runtime, HOTCALL_ORDINARY) > fallbacks;
    hotcall_close(runtime);
    return fell_back && !cold ? -1 : elapsed / calls_per_sample();
}

static double time_graph(int calls)
{
    struct hotcall *runtime = open_runtime(HOTCALL_ORDINARY);
    struct hotcall_graph graph;
    hotcall_graph_init(&graph);
    hotcall_value value = hotcall_graph_constant(&graph, 0);
    for (int i = 0; i < calls; i++) {
        value = hotcall_graph_call(&graph, PASS, &value, 1);
    }
    host_start();
    for (int i = 0; i < calls_per_sample(); i++) {
        check(hotcall_run(runtime, &graph, NULL));
    }
    host_stop();
    hotcall_close(runtime);
    return elapsed / calls_per_sample();
}

static double graph_call_cost(enum direction unused)
{
    (void)unused;
    double bare = time_graph(1);
    return (time_graph(1 + GRAPH_CALLS) - bare) / GRAPH_CALLS;
}

static double cache_hit_cost(enum direction unused)
{
    struct hotcall_cache *cache = hotcall_cache_create(64, 8, 8, HOTCALL_LRU);
    uint64_t key = unused, value = 0, ticket;
    require(cache, "out of memory");
    hotcall_cache_find(cache, &key, sizeof key, &value, sizeof value, &ticket);
    hotcall_cache_store(cache, ticket, &key, sizeof key, &value, sizeof value);
    host_start();
    for (int i = 0; i < calls_per_sample(); i++) {
        hotcall_cache_find(cache, &key, sizeof key, &value, sizeof value, &ticket);
    }
    host_stop();
    hotcall_cache_destroy(cache);
    return elapsed / calls_per_sample();
}

enum work { PASSING, HITTING, MISSING, QUEUING, FETCHING };

/* Returns the time of one transition, or of one cache hit for HITTING. For QUEUING and FETCHING,
 * `n` deferred calls or prefetched getters share the transition. */
static double time_sample(sgx_enclave_id_t enclave, enum work work, size_t n)
{
    static uint64_t key;
    uint64_t result, list[1 + EXTRA_CALLS] = {0};
    check(memoized(enclave, &result, key));
    host_start();
    for (int i = 0; i < calls_per_sample(); i++) {
        for (size_t j = 0; work == QUEUING && j < n; j++) {
            check(deferred(enclave, j));
        }
        if (work == MISSING) {
            key++;
        }
        if (work == FETCHING) {
            check(trigger(enclave, list, n));
        } else if (work == HITTING || work == MISSING) {
            check(memoized(enclave, &result, key));
        } else {
            check(pass(enclave, &result, key));
        }
    }
    host_stop();
    /* A prefetch whose answers all go unused would come to rest. */
    for (int i = 0; work == FETCHING && i < calls_per_sample(); i++) {
        check(getter(enclave, &result, list[n - 1] - (uint64_t)i));
    }
    return elapsed / calls_per_sample();
}

/* Returns the faster of two warm samples, or one cold sample. The engine's costs are small
 * differences between such times, which a single preemption would swamp. */
static double time_work(sgx_enclave_id_t enclave, enum work work, size_t n)
{
    double first = time_sample(enclave, work, n);
    double second = cold ? first : time_sample(enclave, work, n);
    return first < second ? first : second;
}

/* Prints what it costs to keep outputs for the program, for each KiB: in memory that is reused, and
 * on top of that in new memory. */
static void measure_memory(const char *state)
{
    enum { KIB = 1024, BYTES = 256 * KIB };
    static char output[PAYLOAD_BYTES];
    double times[2];
    char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "out of memory");
    for (int i = 0; i < 2; i++) {
        double start = now();
        for (size_t at = 0; at < BYTES; at += sizeof output) {
            memcpy(output, memory + at, sizeof output);
            __asm__ volatile("" : : "r"(output) : "memory");
        }
        explicit_bzero(memory, BYTES);
        times[i] = (now() - start) * KIB / BYTES;
    }
    munmap(memory, BYTES);
    printf("%s engine_kept_per_kb %.2f\n", state, times[1]);
    printf("%s engine_fresh_per_kb %.2f\n", state, times[0] - times[1]);
}

/* Prints what the engine adds to a call that the plan leaves alone, and what each rewrite costs
 * beyond that. */
static void measure_engine(const char *state)
{
    double plain = time_work(eid, PASSING, 0), passed = time_work(folded, PASSING, 0);
    double with_one_queued = time_work(folded, QUEUING, 1),
           with_one_fetched = time_work(folded, FETCHING, 1);
    double queued = (time_work(folded, QUEUING, 1 + EXTRA_CALLS) - with_one_queued) / EXTRA_CALLS;
    double fetched =
        (time_work(folded, FETCHING, 1 + EXTRA_CALLS) - with_one_fetched) / EXTRA_CALLS;
    printf("%s engine_call %.2f\n", state, passed - plain);
    printf("%s engine_hit %.2f\n", state, time_work(folded, HITTING, 0));
    printf("%s engine_miss %.2f\n", state, time_work(folded, MISSING, 0) - passed);
    printf("%s engine_graph %.2f\n", state, with_one_queued - passed - queued);
    printf("%s engine_queued %.2f\n", state, queued);
    printf("%s engine_fetched %.2f\n", state, fetched);
}

static const struct {
    const char *name;
    double (*cost)(enum direction);
    enum direction direction;
} cases[] = {
    {"ecall", ecall_cost, NO_BUFFER},         {"ecall_in_per_kb", ecall_cost, IN},
    {"ecall_out_per_kb", ecall_cost, OUT},    {"ecall_in_out_per_kb", ecall_cost, IN_OUT},
    {"ocall", ocall_cost, NO_BUFFER},         {"ocall_in_per_kb", ocall_cost, IN},
    {"ocall_out_per_kb", ocall_cost, OUT},    {"ocall_in_out_per_kb", ocall_cost, IN_OUT},
    {"hot_call", hot_call_cost, NO_BUFFER},   {"graph_call", graph_call_cost, NO_BUFFER},
    {"cache_hit", cache_hit_cost, NO_BUFFER},
};
enum { N_CASES = sizeof cases / sizeof *cases };

/* The cases are interleaved, so that a burst of noise disturbs one sample of each case, and not all
 * the samples of one. */
static void measure(void)
{
    const char *state = cold ? "cold" : "warm";
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < N_CASES; i++) {
            double cost = cases[i].cost(cases[i].direction);
            printf("%s %s %.2f\n", state, cases[i].name, cost);
        }
        measure_engine(state);
        measure_memory(state);
    }
}

int main(int argc, char **argv)
{
    require(argc == 4, "usage: app ENCLAVE FOLDED_ENCLAVE SWEEP_BYTES");
    sweep_bytes = strtoull(argv[3], NULL, 10);
    sweep = calloc(sweep_bytes, 1);
    require(sweep, "out of memory");
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    check(sgx_create_enclave(argv[2], 1, NULL, NULL, &folded, NULL));
    check(empty(eid));
    check(empty(folded));
    const char *(*describe)(void) = dlsym(RTLD_DEFAULT, "callfold_describe_backend");
    puts(describe ? describe() : "");
    measure();
    cold = true;
    measure();
    check(sgx_destroy_enclave(folded));
    check(sgx_destroy_enclave(eid));
    return 0;
}
