#include "tracer_t.h"

void empty(uint64_t first, uint64_t second)
{
    (void)first, (void)second;
}
