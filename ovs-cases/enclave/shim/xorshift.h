/* Marsaglia's 32-bit xorshift: for spreading and tie-breaking, never for secrets. */
#pragma once

#include <stdint.h>

#define XORSHIFT_SEED 2463534242U

static inline uint32_t xorshift(uint32_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return *state;
}
