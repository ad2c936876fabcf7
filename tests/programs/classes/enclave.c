#include "classes_t.h"

int size(void)
{
    return 0;
}

void put(int key)
{
    (void)key;
}
