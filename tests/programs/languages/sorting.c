#include <stdlib.h>

#include "module.h"

static int by_value(const void *left, const void *right)
{
    int first = module_get(*(const int *)left);
    return first - module_get(*(const int *)right);
}

static inline __attribute__((always_inline)) void fill(int *keys, int count)
{
    for (int i = 0; i < count; i++) { // fills
        keys[i] = i;
        module_put(i, i * 37 % 101);
    }
}

int main(int argc, char **argv)
{
    int keys[64];
    module_open(argv[argc - 1]);
    fill(keys, 64);
    qsort(keys, 64, sizeof *keys, by_value); // sorts
    return keys[0];
}
