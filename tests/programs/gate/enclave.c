#include "gate_t.h"

#define NAME(function) function
#include "table.h"

enum { ITEMS = 16384 };

static unsigned char is_closed[ITEMS];
static _Atomic uint64_t n_closed, n_faults, n_asked;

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

int64_t cell_at(uint32_t row, uint64_t column)
{
    n_asked++;
    return cell_get(row, (uint32_t)column);
}

uint64_t cells_asked(void)
{
    uint64_t n = n_asked;
    n_asked = 0;
    return n;
}

uint64_t item_slowly(uint64_t item)
{
    meanwhile();
    return item;
}
