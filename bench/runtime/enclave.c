#include "hotcall_thunk.h"
#include "runtime_hotcall_t.h"

uint64_t increment(uint64_t value)
{
    return value + 1;
}

uint64_t first_of(const uint64_t *words)
{
    return *words;
}

uint64_t increment_bare(const uint64_t *values, size_t n)
{
    uint64_t (*volatile function)(uint64_t) = increment;
    uint64_t sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += function(values[i]);
    }
    return sum;
}

void first_of_bare(void *outside, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        g_ecall_table.ecalls[HOTCALL_ID_first_of].bridge(outside);
    }
}
