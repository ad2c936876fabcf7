#include <stdbool.h>

#include "ocalls_t.h"

enum { QUESTION = 41 };

uint64_t log_lines(uint64_t n)
{
    static const char line[] = "A line for the log, which takes 64 bytes with its closing zero.";
    _Static_assert(sizeof line == 64, "the target is for a string of 64 bytes");
    uint64_t done = 0;
    for (uint64_t i = 0; i < n; i++) {
        done += ocall_log(line) == SGX_SUCCESS;
    }
    return done;
}

/* The result is used, since an OCall whose result is ignored could be posted. */
static bool add(uint64_t number)
{
    uint64_t sum;
    return ocall_add(&sum, number) == SGX_SUCCESS && sum >= number;
}

uint64_t add_numbers(uint64_t n)
{
    uint64_t done = 0;
    for (uint64_t i = 0; i < n; i++) {
        done += add(i);
    }
    return done;
}

uint64_t add_and_ask(uint64_t n)
{
    uint64_t done = 0, answer;
    for (uint64_t i = 0; i < n; i++) {
        done += add(i) && ocall_ask(&answer, QUESTION) == SGX_SUCCESS && answer == QUESTION + 1;
    }
    return done;
}
