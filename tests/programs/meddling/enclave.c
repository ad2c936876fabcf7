#include "meddling_t.h"

static uint32_t state;

int stir(int value)
{
    if (value == 45) {
        tell();
    }
    state = state * 31 + (uint32_t)value;
    return (int)(state % 1000);
}

int feed(const uint8_t *bytes, size_t size)
{
    return stir(100 + bytes[size - 1]);
}

int fetch(uint8_t *bytes, size_t size)
{
    return bytes[size - 1] = (uint8_t)stir(1);
}

int fill(int square[2][2])
{
    return square[1][1] = stir(2);
}
