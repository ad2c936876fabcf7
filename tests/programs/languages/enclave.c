#include "languages_t.h"

static int values[64];

int get(int key)
{
    return values[key & 63];
}

void put(int key, int value)
{
    values[key & 63] = value;
}

int weigh(int key)
{
    return key * 37 % 101;
}
