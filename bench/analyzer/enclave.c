#include "analyzer_t.h"

static uint64_t mixed(uint64_t value)
{
    return value * 0x9e3779b97f4a7c15 >> 40;
}

uint64_t list(uint64_t request, uint64_t *items)
{
    uint64_t n = 1 + mixed(request) % 32;
    for (uint64_t i = 0; i < n; i++) {
        items[i] = mixed(request * 32 + i) | 1;
    }
    return n;
}

uint64_t is_live(uint64_t item)
{
    return mixed(item) % 3 != 0;
}

uint64_t weight(uint64_t item)
{
    return mixed(item);
}

void drop(uint64_t item)
{
    (void)item;
}

uint64_t route(uint64_t address)
{
    return mixed(address);
}

void flush(uint64_t lines)
{
    for (uint64_t line = 0; line < lines; line++) {
        write_line(line);
    }
}
