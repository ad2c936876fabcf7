#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "heap_t.h"

void *memalign(size_t alignment, size_t size);

static void *volatile pool;

int reserve(size_t bytes)
{
    pool = malloc(bytes);
    return pool != NULL;
}

void release(void)
{
    free(pool);
}

int can_allocate(size_t bytes)
{
    void *volatile block = malloc(bytes);
    int could = block != NULL;
    free(block);
    return could;
}

void take(const char *buffer, size_t bytes)
{
    (void)buffer;
    (void)bytes;
}

/* Allocates, resizes and frees at random. Returns how many blocks were damaged or misaligned. */
int churn(int rounds)
{
    enum { N_BLOCKS = 200 };
    static unsigned char *blocks[N_BLOCKS];
    static size_t sizes[N_BLOCKS];
    uint64_t random = 1;
    int faults = 0;
    for (int round = 0; round < rounds; round++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        size_t i = (random >> 56) % N_BLOCKS, alignment = (size_t)8 << (random >> 20) % 8;
        size_t size = 1 + (random >> 32) % ((size_t)4 << (random >> 24) % 13);
        for (size_t at = 0; at < sizes[i]; at++) {
            faults += blocks[i][at] != i;
        }
        if (round % 3) {
            free(blocks[i]);
            blocks[i] = memalign(alignment, size);
            faults += (uintptr_t)blocks[i] % alignment != 0;
        } else {
            blocks[i] = realloc(blocks[i], size);
            faults += sizes[i] && blocks[i][0] != i;
        }
        memset(blocks[i], (int)i, size);
        sizes[i] = size;
    }
    for (size_t i = 0; i < N_BLOCKS; i++) {
        free(blocks[i]);
    }
    return faults;
}
