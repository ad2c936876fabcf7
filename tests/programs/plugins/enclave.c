#include "plugins_t.h"

int count_apples(int n)
{
    host_apple(n);
    return n;
}

void weigh_pears(const int64_t *grams)
{
    host_pear(grams[0] + grams[1]);
}
