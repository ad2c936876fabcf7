#include <stdlib.h>

#include "paging_t.h"

enum { PAGE = 4096 };

static char *block;

static void touch(volatile char *start, size_t pages)
{
    for (size_t i = 0; i < pages; i++) {
        start[i * PAGE] = 1;
    }
}

uint64_t reserve(size_t bytes)
{
    block = malloc(bytes);
    return (uintptr_t)block;
}

void sweep(size_t bytes)
{
    touch(block, bytes / PAGE);
}

/* Half of its own faults come before the OCall, and half after it. */
void fault(char *fresh, size_t pages, size_t pages_outside)
{
    touch(fresh, pages / 2);
    if (pages_outside) {
        fault_outside(pages_outside);
    }
    touch(fresh + pages / 2 * PAGE, pages / 2);
}

void fault_nested(char *fresh, size_t pages)
{
    touch(fresh, pages);
}

/* It sets the flag to 1, and spins until another thread has changed it. */
void wait_for(int *flag)
{
    __atomic_store_n(flag, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(flag, __ATOMIC_SEQ_CST) == 1) {
    }
}
