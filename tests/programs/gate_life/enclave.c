#include "life_t.h"

static _Atomic int64_t sum, n_opened;

void add(int64_t amount)
{
    sum += amount;
}

int64_t total(void)
{
    return sum;
}

uint64_t hash(const uint64_t *word)
{
    return *word * 31 + 7;
}

void add_misalignment(const void *block)
{
    sum += (int64_t)((uintptr_t)block % 16);
}

void call_out(void)
{
    meanwhile();
}

int64_t slot_open(void)
{
    return n_opened++ ? -1 : 5;
}

void slot_close(int64_t slot)
{
    sum += slot;
}
