/* What keeps a folded program as it was: among threads and signals, and when calls fail. Each case
 * REQUIREs what its name says. */
#include <errno.h>
#include <signal.h>
#include <sys/time.h>

#include "guards.h"

sgx_enclave_id_t eid;
_Atomic uint64_t crossings;
void (*in_ocall)(void);

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
hotcall_entry __real_sgx_ecall, __wrap_sgx_ecall;
sgx_status_t __wrap_sgx_ecall(sgx_enclave_id_t id, int index, const void *ocalls, void *ms)
{
    crossings++;
    return __real_sgx_ecall(id, index, ocalls, ms);
}
// NOLINTEND(bugprone-reserved-identifier)

void meanwhile(void)
{
    in_ocall();
}

int set_errno(int error)
{
    int before = errno;
    errno = error;
    return before;
}

static void *set_cell_0(void *nothing)
{
    OK(cell_set(eid, 0, 7));
    return nothing;
}

static void set_from_another_thread(void)
{
    on_another_thread(set_cell_0);
}

static void nothing_is_deferred_while_a_call_waits_for_the_host(void)
{
    int64_t value;
    in_ocall = set_from_another_thread;
    for (int i = 0; i < 2; i++) { /* the first time, no TCS is known to be free either */
        OK(cell_set(eid, 0, 1));
        OK(wait_and_get(eid, &value));
        REQUIRE(value == 7);
    }
}

static void *expect_cell_3(void *nothing)
{
    get(1); /* this shows that a TCS is free */
    REQUIRE(get(3) == 9);
    return nothing;
}

static void read_from_another_thread(void)
{
    on_another_thread(expect_cell_3);
}

static void no_cache_answers_while_an_invalidator_that_goes_by_its_result_runs(void)
{
    uint32_t cell;
    in_ocall = read_from_another_thread;
    OK(cell_set(eid, 0, 3));
    REQUIRE(get(3) == 0);
    OK(chosen_set(eid, &cell, 9));
    REQUIRE(cell == 3 && get(3) == 9);
}

static void *expect_no_tcs(void *nothing)
{
    int64_t value;
    REQUIRE(cell_get(eid, &value, 1) == SGX_ERROR_OUT_OF_TCS);
    return nothing;
}

static void ask_without_a_tcs(void)
{
    on_another_thread(expect_no_tcs);
}

static void *hold_the_other_tcs(void *nothing)
{
    int64_t value;
    in_ocall = ask_without_a_tcs;
    OK(wait_and_get(eid, &value));
    return nothing;
}

static void start_the_second_waiter(void)
{
    on_another_thread(hold_the_other_tcs);
}

static void a_hit_does_not_hide_that_no_tcs_is_free(void)
{
    int64_t value;
    get(1);
    in_ocall = start_the_second_waiter;
    OK(wait_and_get(eid, &value));
}

static void a_buffer_is_deferred_only_if_the_heap_is_known_to_have_room(void)
{
    static char bytes[512 << 10];
    for (int i = 0; i < 3; i++) {
        OK(absorb(eid, bytes, sizeof bytes - i));
    }
    REQUIRE(crossings == 1);
    OK(reserve(eid, 600 << 10));
    REQUIRE(absorb(eid, bytes, sizeof bytes) == SGX_ERROR_OUT_OF_MEMORY);
    OK(absorb(eid, bytes, 3));
    REQUIRE(absorb(eid, bytes, sizeof bytes) == SGX_ERROR_OUT_OF_MEMORY);
    REQUIRE(get(0) == 3 * sizeof bytes);
}

static void a_stack_overrun_ends_the_caches_and_the_queue(void)
{
    int64_t value;
    get(1);
    setenv("MOCK_STACK_OVERRUN", "", 1);
    REQUIRE(cell_add(eid, &value, 2, 1) == SGX_ERROR_STACK_OVERRUN);
    REQUIRE(cell_get(eid, &value, 1) == SGX_ERROR_ENCLAVE_CRASHED);
    REQUIRE(cell_set(eid, 1, 1) == SGX_ERROR_ENCLAVE_CRASHED);
}

static void errno_is_the_programs_own(void)
{
    int before;
    errno = EDOM;
    OK(cell_set(eid, 1, 1));
    REQUIRE(get(1) == 1 && get(1) == 1 && errno == EDOM);
    OK(cell_set(eid, 1, 2));
    OK(fail_with(eid, &before, ERANGE));
    REQUIRE(before == EDOM && errno == ERANGE);
}

static volatile sig_atomic_t n_ticks, has_seen_the_past;
static _Atomic int64_t last_set;

/* As without the engine, its call may be refused. */
static void tick(int signal)
{
    int64_t value, least = last_set;
    (void)signal;
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): programs do
    if (cell_get(eid, &value, 1) == SGX_SUCCESS && value < least) {
        has_seen_the_past = true;
    }
    n_ticks++;
}

static void a_signal_handler_may_make_ecalls(void)
{
    REQUIRE(signal(SIGPROF, tick) != SIG_ERR);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (int64_t i = 1; n_ticks < 100; i++) {
        OK(cell_set(eid, 1, i));
        last_set = i;
        void *volatile block = malloc(i % 4096); /* it may interrupt this too */
        free(block);
        REQUIRE(i % 50 || get(1) == i);
    }
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    REQUIRE(!has_seen_the_past);
}

static void *work_and_report(void *nothing)
{
    for (int64_t i = 0, value; i < 1000; i++) {
        OK(cell_add(eid, &value, 1, 1));
    }
    puts("passed");
    return nothing;
}

static void no_worker_outlives_the_programs_last_thread(void)
{
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, work_and_report, NULL));
    pthread_exit(NULL);
}

struct adding {
    int64_t amount;
};

static int n_builds;

HOTCALL_AHEAD_GRAPH(adding)
{
    n_builds++;
    HOTCALL_FOR_EACH_ROUND(adding)
    {
        HOTCALL_MAKE(cell_add, 1, HOTCALL_ROUND(amount));
    }
}

/* Gives the crossings that it took. */
static uint64_t add_up_to(int64_t n)
{
    int64_t expected = get(1), value;
    uint64_t before = crossings;
    for (int64_t i = 1; i <= n; i++) {
        HOTCALL_GATHER(adding, i);
    }
    HOTCALL_MAKE_AHEAD_ALONE(guards_gate, eid, adding)
    for (int64_t i = 1; i <= n; i++) {
        OK(cell_add(eid, &value, 1, i));
        REQUIRE(value == (expected += i));
    }
    return crossings - before;
}

static void a_graph_is_built_once_for_any_rounds(void)
{
    REQUIRE(add_up_to(5) == 1 && add_up_to(HOTCALL_BATCH + 1) == 2 && add_up_to(1) == 1);
    REQUIRE(n_builds == 1);
}

static void *add_among_threads(void *nothing)
{
    REQUIRE(add_up_to(5) == 5);
    return nothing;
}

static void calls_that_others_could_see_are_made_ahead_only_without_others(void)
{
    on_another_thread(add_among_threads);
    while (add_up_to(5) != 1) { /* the kernel lists a joined thread for a moment */
        usleep(1000);
    }
}

static bool run_if_among(const struct named_case *cases, const char *name)
{
    for (; cases->name; cases++) {
        if (!strcmp(cases->name, name)) {
            cases->run();
            return true;
        }
    }
    return false;
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(nothing_is_deferred_while_a_call_waits_for_the_host),
        CASE(no_cache_answers_while_an_invalidator_that_goes_by_its_result_runs),
        CASE(a_hit_does_not_hide_that_no_tcs_is_free),
        CASE(a_buffer_is_deferred_only_if_the_heap_is_known_to_have_room),
        CASE(a_stack_overrun_ends_the_caches_and_the_queue),
        CASE(errno_is_the_programs_own),
        CASE(a_signal_handler_may_make_ecalls),
        CASE(no_worker_outlives_the_programs_last_thread),
        CASE(a_graph_is_built_once_for_any_rounds),
        CASE(calls_that_others_could_see_are_made_ahead_only_without_others),
        {NULL, NULL},
    };
    REQUIRE(argc == 2);
    alarm(120);
    eid = open_enclave();
    if (!run_if_among(process_cases, argv[1])) {
        get(7); /* nothing is deferred before a call has succeeded */
        crossings = 0;
        if (!run_if_among(secret_cases, argv[1])) {
            run_case(cases, argc, argv);
        }
    }
    sgx_destroy_enclave(eid);
    puts("passed");
    return 0;
}
