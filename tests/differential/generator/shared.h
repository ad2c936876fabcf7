/* Types and arithmetic that the host and the enclaves share. */
#ifndef SHARED_H
#define SHARED_H

#include <stddef.h>
#include <stdint.h>

typedef uint64_t item_t;

struct request { /* has padding */
    uint8_t kind;
    int32_t amount;
    uint16_t port;
};

struct slice {
    const uint8_t *bytes;
    size_t length;
};

static inline uint64_t mix(uint64_t sum, uint64_t value)
{
    sum = (sum ^ value) * 0x9e3779b97f4a7c15u + 1;
    return sum ^ sum >> 29;
}

static inline uint64_t digest(const uint8_t *bytes, size_t length)
{
    uint64_t sum = length;
    for (size_t i = 0; i < length; i++) {
        sum = mix(sum, bytes[i]);
    }
    return sum;
}

static inline void fill(uint8_t *bytes, size_t length, uint64_t value)
{
    for (size_t i = 0; i < length; i++) {
        bytes[i] = (uint8_t)mix(value, i);
    }
}

#endif
