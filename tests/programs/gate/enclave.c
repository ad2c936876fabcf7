#include "gate_t.h"

#define NAME(function) function
#include "table.h"

enum { ITEMS = 16384 };

static unsigned char is_closed[ITEMS];
static _Atomic uint64_t n_closed, n_faults;

uint64_t item_age(uint64_t item)
{
    n_faults += is_closed[item % ITEMS];
    return item + n_closed;
}

uint64_t item_half(uint64_t item)
{
    return item / 2;
}

void item_close(uint64_t item)
{
    is_closed[item % ITEMS] = 1;
    n_closed++;
}

uint64_t faults(void)
{
    return n_faults;
}
