#include "forward.h"
#include "packets_t.h"

void packets_set_key(const uint8_t *key)
{
    forward_set_key(key);
}

uint64_t packets_forward(const uint8_t *frame, size_t length, uint8_t *out, size_t capacity)
{
    return forward_frame(frame, length, out, capacity);
}
