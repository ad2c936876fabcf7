#include "shapes_t.h"

void begin(void)
{
}

int get(int key)
{
    return key;
}

void put(int key)
{
    (void)key;
}

void drop(int key)
{
    (void)key;
}

void end(void)
{
}
