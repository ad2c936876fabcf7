/* The writing end of a thread's ring. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

/* Kept free for urgent records, so that a call whose entry was recorded can record its exit. */
enum { RESERVE_BYTES = 64 << 10 };
enum { PREFETCH_BYTES = 512 };

bool collector_lives(struct session *session)
{
    int error = pthread_mutex_trylock(&session->collector_alive);
    if (error == EBUSY) {
        return !session->stopped;
    }
    session->stopped = true;
    if (error == 0 || error == EOWNERDEAD) {
        pthread_mutex_unlock(&session->collector_alive);
    }
    return false;
}

/* Not nanosleep(), which would add a cancellation point to the program. */
void wait_for_collector(void)
{
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = 200000}, NULL);
}

static bool make_room(struct thread *self, uint64_t end)
{
    for (;;) {
        /* Acquire: the collector is done with the bytes that it has moved past. */
        self->limit = atomic_load_explicit(&self->ring->read, memory_order_acquire) + RING_BYTES;
        if (end <= self->limit) {
            return true;
        }
        if (!collector_lives(self->session) || !self->session->lossless) {
            return false;
        }
        wait_for_collector();
    }
}

void *ring_reserve(struct thread *self, enum record_type type, size_t size, bool urgent)
{
    size = record_padded(size);
    size_t to_end = RING_BYTES - self->position % RING_BYTES;
    size_t skipped = size > to_end ? to_end : 0;
    uint64_t end = self->position + skipped + size + (urgent ? 0 : RESERVE_BYTES);
    if (end > self->limit && !make_room(self, end)) {
        return NULL;
    }
    struct record *record = (struct record *)&self->ring->bytes[self->position % RING_BYTES];
    if (skipped) {
        *record = (struct record){(uint32_t)skipped, RECORD_SKIP, 0};
        self->position += skipped;
        record = (struct record *)self->ring->bytes;
    }
    *record = (struct record){(uint32_t)size, (uint16_t)type, 0};
    return record;
}

void ring_publish(struct thread *self, struct record *record)
{
    self->position += record->size;
    /* The collector has read these lines, so owning them again takes a trip to its core. */
    __builtin_prefetch(&self->ring->bytes[(self->position + PREFETCH_BYTES) % RING_BYTES], 1);
    /* Release: the collector that sees the new position sees the whole record. */
    atomic_store_explicit(&self->ring->written, self->position, memory_order_release);
}
