/* A gate among threads, signals and forks. Each case REQUIREs what its name says. */
#include <dirent.h>
#include <pthread.h>
#include <signal.h>

#include "life_u.h"

#include "../host.h"

#include "life_gate_u.h"

HOTCALL_RULES(life, 8)
{
    HOTCALL_OBJECT(add_misalignment, block, HOTCALL_READ, 16);
    HOTCALL_QUEUE(64, 60000000);
    HOTCALL_DEFER(add, 0);
    HOTCALL_DEFER(add_misalignment, 0);
    HOTCALL_CACHE(hash, 8, HOTCALL_LRU);
    HOTCALL_UNDO(slot_open, slot_close);
}

static sgx_enclave_id_t eid;
static int64_t seen;

static int64_t sum(void)
{
    int64_t result;
    OK(total(eid, &result));
    return result;
}

static void a_result_may_overwrite_its_input(void)
{
    uint64_t word = 1;
    for (int i = 0; i < 3; i++) {
        OK(hash(eid, &word, &word));
    }
    REQUIRE(word == ((31 + 7) * 31 + 7) * 31 + 7);
}

static void a_queued_buffer_stays_aligned(void)
{
    _Alignas(16) char block[16] = {0};
    OK(add_misalignment(eid, block));
    REQUIRE(sum() == 0);
}

static void *add_one(void *nothing)
{
    OK(add(eid, 1));
    return nothing;
}

void meanwhile(void)
{
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, add_one, NULL) && !pthread_join(other, NULL));
    seen = sum();
}

static void a_call_inside_an_ocall_overtakes_nothing(void)
{
    OK(add(eid, 10));
    OK(call_out(eid));
    REQUIRE(seen == 11);
}

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int n = 0;
    while (tasks && readdir(tasks)) {
        n++;
    }
    REQUIRE(tasks && !closedir(tasks));
    return n;
}

static void the_deadlines_thread_ends_with_the_enclave(void)
{
    OK(add(eid, 1));
    int before = count_threads();
    OK(sgx_destroy_enclave(eid));
    while (count_threads() >= before) { /* the kernel lists a joined thread for a moment */
        usleep(1000);
    }
    eid = open_enclave();
    OK(add(eid, 2));
    REQUIRE(sum() == 2);
}

static void quit(int signal)
{
    exit(signal != SIGSEGV); // NOLINT(bugprone-signal-handler,cert-sig30-c): programs do
}

/* The gate copies a deferred call's buffer with its lock held, so a fault there is such a signal.
 */
static void a_handler_may_exit_in_the_middle_of_a_call(void)
{
    OK(add(eid, 1));
    puts("passed");
    REQUIRE(signal(SIGSEGV, quit) != SIG_ERR);
    add_misalignment(eid, (const void *)16);
    exit(1);
}

struct opening {
    char unused;
};

HOTCALL_AHEAD_GRAPH(opening)
{
    HOTCALL_FOR_EACH_ROUND(opening)
    {
        HOTCALL_MAKE(slot_open, );
    }
}

static void a_creation_that_failed_is_not_undone(void)
{
    for (int i = 0; i < 4; i++) {
        HOTCALL_GATHER(opening, 0);
    }
    HOTCALL_MAKE_AHEAD(life_gate, eid, opening)
    {
        REQUIRE(sum() == 0);
    }
    REQUIRE(sum() == 5);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(a_result_may_overwrite_its_input),
        CASE(a_queued_buffer_stays_aligned),
        CASE(a_call_inside_an_ocall_overtakes_nothing),
        CASE(the_deadlines_thread_ends_with_the_enclave),
        CASE(a_handler_may_exit_in_the_middle_of_a_call),
        CASE(a_creation_that_failed_is_not_undone),
        {NULL, NULL},
    };
    alarm(30);
    eid = open_enclave();
    sum(); /* nothing is deferred before a call has succeeded */
    run_case(cases, argc, argv);
    sgx_destroy_enclave(eid);
    puts("passed");
    return 0;
}
