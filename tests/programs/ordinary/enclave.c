#include "e_t.h"

static unsigned digest;

static int stir(unsigned value)
{
    digest = digest * 31 + value;
    return (int)(digest >> 8 & 0xffff);
}

int put(int value)
{
    return stir((unsigned)value);
}

int mix(int value)
{
    return stir(~(unsigned)value * 7);
}

int add(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        stir((unsigned char)bytes[i]);
    }
    return stir(1);
}

int add_text(const char *text)
{
    for (size_t i = 0; text && text[i]; i++) {
        stir((unsigned char)text[i]);
    }
    return stir(text ? 2 : 3);
}

int add_pair(const char *first, int value, const char *second)
{
    add_text(first);
    put(value);
    return add_text(second);
}

int add_row(const int *row, int n)
{
    for (int i = 0; i < n; i++) {
        stir((unsigned)row[i]);
    }
    return stir(4);
}

int add_address(uint64_t address)
{
    return stir(address != 0);
}

int square(int root)
{
    return (int)((unsigned)root * (unsigned)root & 0xffff);
}
