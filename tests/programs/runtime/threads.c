/* Tests many callers, hot OCalls, a shortage of TCSs, and shutting down. The constant TCS is the
 * number of TCSs that the enclave is built with. */
#include <sched.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "harness.h"

enum { TCS = 8, ROUNDS = 300 };

static atomic_int passed;

static void *add_and_ask(void *number)
{
    for (int i = 0, answer = 0; i < ROUNDS; i++) {
        int question = 1000 * (int)(intptr_t)number + i;
        OK(HOTCALL_NOW(runtime, add, NULL, 1));
        OK(HOTCALL_NOW(runtime, ask, &answer, question));
        REQUIRE(answer == question + 1);
    }
    return NULL;
}

/* With as many callers as TCSs, none may fail because the worker has one. */
static void each_call_is_made_once(void)
{
    run_threads(TCS, add_and_ask);
    REQUIRE(requests() == 2UL * TCS * ROUNDS);
    REQUIRE(total() == (int64_t)TCS * ROUNDS);
}

static void *pass_gate(void *plainly)
{
    sgx_status_t status;
    do { /* an ECall that bypasses the runtime cannot make the worker give up its TCS */
        status = plainly ? wait_at_gate(eid) : HOTCALL_NOW(runtime, wait_at_gate);
    } while (plainly && status == SGX_ERROR_OUT_OF_TCS);
    OK(status);
    passed++;
    return NULL;
}

static void with_every_tcs_busy_a_call_fails_at_once(void)
{
    for (intptr_t plainly = 0; plainly < 2; plainly++) {
        pthread_t threads[TCS];
        for (int i = 0; i < TCS; i++) {
            threads[i] = start(pass_gate, (void *)plainly);
            await_arrival();
        }
        for (int i = 0; i < 40; i++) {
            REQUIRE(HOTCALL_NOW(runtime, add, NULL, 1) == SGX_ERROR_OUT_OF_TCS);
        }
        for (int i = 0; i < TCS; i++) {
            open_gate();
        }
        for (int i = 0; i < TCS; i++) {
            pthread_join(threads[i], NULL);
        }
        REQUIRE(total() == 0);
    }
}

static void *close_runtime(void *closed)
{
    hotcall_close(runtime);
    *(atomic_bool *)closed = true;
    return NULL;
}

static void closing_waits_for_calls_in_flight(void)
{
    atomic_bool closed = false;
    pthread_t threads[3];
    for (int i = 0; i < 2; i++) { /* on the dedicated route, one is hot and one is not */
        threads[i] = start(pass_gate, NULL);
        await_arrival();
    }
    threads[2] = start(close_runtime, &closed);
    for (int i = 0; i < 2; i++) {
        usleep(2000);
        REQUIRE(!closed);
        open_gate();
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    REQUIRE(passed == 2);
    runtime = NULL;
}

static void *stop_or_call(void *number)
{
    if (number) {
        return add_and_ask(number);
    }
    while (requests() < ROUNDS) {
        sched_yield();
    }
    hotcall_stop(runtime);
    return NULL;
}

static void stopping_loses_no_call(void)
{
    OK(HOTCALL_CHOOSE_OCALL(runtime, host_answer));
    run_threads(4, stop_or_call);
    uint64_t hot = hotcall_count(runtime, HOTCALL_HOT);
    REQUIRE(total() == 3L * ROUNDS && hotcall_count(runtime, HOTCALL_HOT) == hot);
    OK(sgx_destroy_enclave(eid));
    REQUIRE(HOTCALL_NOW(runtime, add, NULL, 1) == SGX_ERROR_INVALID_ENCLAVE_ID);
}

static void a_destroyed_enclave_hangs_no_caller(void)
{
    OK(HOTCALL_CHOOSE_OCALL(runtime, host_answer));
    OK(sgx_destroy_enclave(eid));
    while (HOTCALL_NOW(runtime, add, NULL, 1) == SGX_SUCCESS) {
        usleep(1000); /* the simulator lets a worker that is still inside finish its turn */
    }
    REQUIRE(HOTCALL_NOW(runtime, add, NULL, 1) == SGX_ERROR_INVALID_ENCLAVE_ID);
}

static atomic_int entries;

static sgx_status_t count_entry(sgx_enclave_id_t enclave, void *request)
{
    entries++;
    return hotcall_enter(enclave, request);
}

/* A sleeping worker enters the enclave no more, and a polling one does so between its turns. */
static void only_a_dedicated_worker_polls_on_while_it_is_idle(void)
{
    hotcall_close(runtime);
    runtime = hotcall_open(eid, count_entry, route);
    REQUIRE(total() == 0);
    int before = entries;
    usleep(10000);
    while (route == HOTCALL_DEDICATED && entries < before + 3) {
        usleep(1000);
    }
    REQUIRE((entries > before) == (route == HOTCALL_DEDICATED));
}

static void a_forked_child_does_not_wait_for_its_parents_worker(void)
{
    int status = 0;
    REQUIRE(total() == 0);
    if (fork() == 0) {
        sgx_status_t result = HOTCALL_NOW(runtime, add, NULL, 1);
        hotcall_close(runtime);
        _exit(result != SGX_SUCCESS &&
              result != SGX_ERROR_ENCLAVE_LOST); /* as in Intel's simulation mode */
    }
    REQUIRE(wait(&status) > 0 && status == 0);
}

static bool ocall_ran_here(void)
{
    int answer = 0;
    OK(ask(eid, &answer, 1));
    REQUIRE(answer == 2);
    return pthread_equal(ocall_thread, pthread_self());
}

static void hot_ocalls_are_switched_at_run_time(void)
{
    int greeted = 0;
    bool always_hot = route == HOTCALL_DEDICATED;
    REQUIRE(ocall_ran_here());
    OK(HOTCALL_CHOOSE_OCALL(runtime, host_greet));
    OK(greet(eid, &greeted));
    REQUIRE(greeted && ocall_ran_here());
    OK(HOTCALL_CHOOSE_OCALL(runtime, host_answer));
    hotcall_expect_ocalls(runtime);
    REQUIRE(!always_hot || (!ocall_ran_here() && hotcall_count_ocalls(runtime) == 2));
    OK(hotcall_choose_ocall(runtime, HOTCALL_OCALL_ID_host_answer, NULL));
    REQUIRE(ocall_ran_here());
    REQUIRE(hotcall_choose_ocall(runtime, HOTCALL_MAX_OCALLS, NULL) == SGX_ERROR_INVALID_PARAMETER);

    OK(HOTCALL_CHOOSE_OCALL(runtime, host_answer));
    hotcall_close(runtime);
    runtime = NULL;
    REQUIRE(ocall_ran_here());
}

static void hot_ocalls_from_many_threads(void)
{
    OK(HOTCALL_CHOOSE_OCALL(runtime, host_answer));
    run_threads(3, add_and_ask);
    REQUIRE(route != HOTCALL_DEDICATED || hotcall_count_ocalls(runtime) > 0);
}

const struct named_case cases[] = {
    CASE(each_call_is_made_once),
    CASE(with_every_tcs_busy_a_call_fails_at_once),
    CASE(closing_waits_for_calls_in_flight),
    CASE(stopping_loses_no_call),
    CASE(a_destroyed_enclave_hangs_no_caller),
    CASE(only_a_dedicated_worker_polls_on_while_it_is_idle),
    CASE(a_forked_child_does_not_wait_for_its_parents_worker),
    CASE(hot_ocalls_are_switched_at_run_time),
    CASE(hot_ocalls_from_many_threads),
    {NULL, NULL},
};
