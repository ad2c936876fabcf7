/* An output is often far larger than what is written to it, and the bridge has cleared the rest. */
#ifndef HOTCALL_ZEROES_H
#define HOTCALL_ZEROES_H

#include <stdint.h>
#include <string.h>

/* A size beyond which there are only zeroes. */
static inline size_t without_last_zeroes(const void *bytes, size_t size)
{
    for (uint64_t part[8]; size >= sizeof part; size -= sizeof part) {
        memcpy(part, (const char *)bytes + size - sizeof part, sizeof part);
        if (part[0] | part[1] | part[2] | part[3] | part[4] | part[5] | part[6] | part[7]) {
            break;
        }
    }
    return size;
}

#endif
