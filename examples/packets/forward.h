/* The packet function, which both forms run in their enclaves. It routes an IPv4 packet to a pool
 * of servers, picks one by the packet's flow, and sends the packet there in an ESP tunnel. */
#ifndef PACKETS_FORWARD_H
#define PACKETS_FORWARD_H

#include <stddef.h>
#include <stdint.h>

/* Longer frames are dropped. The tunnel adds at most MAX_GROWTH bytes. */
enum { MAX_FRAME = 1514, MAX_GROWTH = 57 };

void forward_set_key(const uint8_t *key);

/* Returns the length of the frame in `out`, or 0 to drop it. */
size_t forward_frame(const uint8_t *frame, size_t length, uint8_t *out, size_t capacity);

#endif
