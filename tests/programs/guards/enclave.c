#include <stdlib.h>

#include "guards_t.h"

enum { CELLS = 8 };

static int64_t cells[CELLS];
static void *volatile reserved;

void cell_set(uint32_t cell, int64_t value)
{
    cells[cell % CELLS] = value;
}

int64_t cell_get(uint32_t cell)
{
    return cells[cell % CELLS];
}

int64_t cell_add(uint32_t cell, int64_t amount)
{
    return cells[cell % CELLS] += amount;
}

uint32_t chosen_set(int64_t value)
{
    uint32_t cell = (uint32_t)cells[0] % CELLS;
    cells[cell] = value;
    meanwhile();
    return cell;
}

int64_t wait_and_get(void)
{
    meanwhile();
    return cells[0];
}

void absorb(const void *bytes, size_t size)
{
    cells[0] += bytes ? (int64_t)size : 0;
}

void reserve(size_t size)
{
    reserved = malloc(size);
}

void unseal(uint32_t slot, char *plain)
{
    for (uint32_t i = 0; i < 32; i++) {
        plain[i] = (char)('A' + slot * i % 26);
    }
}

int fail_with(int error)
{
    int result;
    set_errno(&result, error);
    return result;
}
