#include <string.h>

#include "runtime_t.h"

static int64_t total;

int64_t add(int64_t amount)
{
    return __atomic_add_fetch(&total, amount, __ATOMIC_RELAXED);
}

int negate(int value)
{
    return -value;
}

uint64_t length(const char *text)
{
    return strlen(text);
}

uint64_t sum_wide(struct wide wide)
{
    return wide.words[0] + wide.words[1] + wide.words[2];
}

void fill(uint32_t *values, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        values[i] = (uint32_t)i + 1;
    }
}

int ask(int question)
{
    int answer = 0;
    host_answer(&answer, question);
    return answer;
}

void *inside(void)
{
    return &total;
}

uint64_t secret(void)
{
    return 1;
}
