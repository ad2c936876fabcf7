#include "hosts_t.h"

static int table[256];

int get(int key)
{
    return table[key & 255];
}

void put(int key, int value)
{
    table[key & 255] = value;
}

int digest(const unsigned char *bytes, size_t size)
{
    return size ? bytes[0] + bytes[size - 1] : 0;
}

void greet(void)
{
    host_hello();
}
