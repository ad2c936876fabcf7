/* A queue of frames in untrusted memory. The two sides take turns on one thread, so it needs no
 * barriers. */
#ifndef RING_H
#define RING_H

#include "../packets/port.h"

enum { RING_SIZE = 128 };

struct ring {
    uint64_t pushed, popped;
    struct frame slots[RING_SIZE];
};

/* The slot to fill before counting it as pushed, or NULL if the ring is full. */
static inline struct frame *ring_back(struct ring *ring)
{
    return ring->pushed - ring->popped < RING_SIZE ? &ring->slots[ring->pushed % RING_SIZE] : NULL;
}

/* The slot to read before counting it as popped, or NULL if the ring is empty. */
static inline const struct frame *ring_front(const struct ring *ring)
{
    return ring->pushed != ring->popped ? &ring->slots[ring->popped % RING_SIZE] : NULL;
}

#endif
