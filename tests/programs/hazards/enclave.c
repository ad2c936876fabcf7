#include "hazards_t.h"

static uint64_t ticks, tocks;

__attribute__((constructor)) static void construct(void)
{
    host_started("constructed");
}

uint64_t tick(uint64_t value)
{
    __atomic_add_fetch(&ticks, 1, __ATOMIC_RELAXED);
    if (value % 7 == 6) {
        __atomic_add_fetch(&tocks, 1, __ATOMIC_RELAXED);
        host_tock(value);
    }
    return value + 1;
}

void read_counts(uint64_t *counts)
{
    counts[0] = __atomic_load_n(&ticks, __ATOMIC_RELAXED);
    counts[1] = __atomic_load_n(&tocks, __ATOMIC_RELAXED);
}

int visit(int what)
{
    int result = -1;
    host_visit(&result, what);
    return result;
}

int nested(int depth)
{
    return depth;
}

void reverse(const char *source, char *to, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        to[i] = source[size - 1 - i];
    }
}

int peek(int *value)
{
    return value != NULL;
}

void spin(int *leave)
{
    while (!__atomic_load_n(leave, __ATOMIC_RELAXED)) {
    }
}
