#include "runtime_t.h"

uint64_t increment(uint64_t value)
{
    return value + 1;
}
