#include "meter_t.h"

static int values[8];

/* Unlike the bank's call of the same number and shape, this one must not be cached. */
int meter_read(int dial)
{
    return values[dial & 7]++;
}

int meter_turn(int dial, int amount)
{
    return values[dial & 7] += 2 * amount;
}
