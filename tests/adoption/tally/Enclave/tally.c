#include "Tally_t.h"

static tally_t total;

void tally_add(int amount)
{
    total.count++;
    total.sum += amount;
}

void tally_take(int amount)
{
    total.count++;
    total.sum -= amount;
}

void tally_read(tally_t *tally)
{
    say("reading");
    *tally = total;
}
