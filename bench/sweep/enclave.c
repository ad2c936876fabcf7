#include <stdlib.h>

#include "sweep_t.h"

enum { PAGE = 4096, BYTES = 48 << 20 };

void sweep(void)
{
    static volatile char *block;
    if (!block && !(block = malloc(BYTES))) {
        abort();
    }
    for (size_t at = 0; at < BYTES; at += PAGE) {
        block[at] = 1;
    }
}
