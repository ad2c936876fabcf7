/* app ENCLAVE: makes a few of each OCall, for the trace from which the plan is made.
 * app ENCLAVE YARDSTICK: times them, in cycles of the time-stamp counter. The plan does not fit the
 * second enclave, so its OCalls do not pass through the engine. */
#include <string.h>
#include <x86intrin.h>

#include "../timing.h"
#include "ocalls_u.h"

/* The lines fill the queue twice, so their time includes the exits that empty it. */
enum { TRACED = 50, WARM_UP = 10, TRIES = 8, CALLS = 200, LINES = 5000 };

typedef sgx_status_t loop_proxy(sgx_enclave_id_t eid, uint64_t *done, uint64_t n);

static sgx_enclave_id_t folded, yardstick;
static uint64_t total;

void ocall_log(const char *line)
{
    total += strlen(line);
}

uint64_t ocall_add(uint64_t number)
{
    return total += number;
}

uint64_t ocall_ask(uint64_t question)
{
    return question + 1;
}

static void run_loop(sgx_enclave_id_t eid, loop_proxy *loop, uint64_t n)
{
    uint64_t done;
    check(loop(eid, &done, n));
    check(done == n ? SGX_SUCCESS : SGX_ERROR_UNEXPECTED);
}

/* One interruption costs more than the differences that are timed here, so the best try counts. */
static double cycles_per_round(sgx_enclave_id_t eid, loop_proxy *loop, uint64_t n)
{
    run_loop(eid, loop, WARM_UP);
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t start = __rdtsc();
        run_loop(eid, loop, n);
        uint64_t cycles = __rdtsc() - start;
        least = cycles < least ? cycles : least;
    }
    return (double)least / (double)n;
}

static double time_plain(void)
{
    return cycles_per_round(yardstick, add_numbers, CALLS);
}

static double time_unfolded(void)
{
    return cycles_per_round(folded, add_numbers, CALLS);
}

static double time_with_answer(void)
{
    return cycles_per_round(folded, add_and_ask, CALLS);
}

static double time_posted(void)
{
    return cycles_per_round(folded, log_lines, LINES);
}

int main(int argc, char **argv)
{
    static const struct timed cases[] = {
        {"plain", time_plain},
        {"unfolded", time_unfolded},
        {"with_answer", time_with_answer},
        {"posted", time_posted},
    };
    if (argc != 2 && argc != 3) {
        return 2;
    }
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &folded, NULL));
    if (argc == 2) {
        run_loop(folded, log_lines, TRACED);
        run_loop(folded, add_and_ask, TRACED);
    } else {
        check(sgx_create_enclave(argv[2], 1, NULL, NULL, &yardstick, NULL));
        time_cases(cases, sizeof cases / sizeof *cases);
    }
    return 0;
}
