/* The writing end of a thread's ring. */
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

/* This much is kept free for urgent records, so that a call whose entry was recorded can also
 * record its exit. */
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

/* Sleeps briefly. glibc's nanosleep() would add a cancellation point to the program. */
void wait_for_collector(void)
{
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &(struct timespec){.tv_nsec = 200000}, NULL);
}

static bool has_space(struct thread *self, uint64_t end)
{
    /* Acquire: the collector is done with the bytes that it has moved past. */
    self->limit = atomic_load_explicit(&self->ring->read, memory_order_acquire) + RING_BYTES;
    return end <= self->limit;
}

/* Waits until the ring can be written up to `end`, and returns false if it gives up. Once a wait
 * has timed out, the thread does not wait again until the collector has made progress. */
static bool wait_for_space(struct thread *self, uint64_t end)
{
    struct session *session = self->session;
    uint64_t progress = 0, since = 0;
    while (!has_space(self, end)) {
        uint64_t latest = session->progress + 1;
        if (!collector_lives(session) || !session->patience_ns || latest == self->stalled_at) {
            return false;
        }
        thread_start_delay(self);
        if (latest != progress) {
            progress = latest;
            since = session_now();
        } else if (session_now() - since > session->patience_ns) {
            self->stalled_at = latest;
        }
        wait_for_collector();
    }
    return true;
}

void *ring_reserve(struct thread *self, enum record_type type, size_t size, bool urgent)
{
    size = record_padded(size);
    size_t to_end = RING_BYTES - self->position % RING_BYTES;
    size_t skipped = size > to_end ? to_end : 0;
    uint64_t end = self->position + skipped + size + (urgent ? 0 : RESERVE_BYTES);
    if (end > self->limit && !wait_for_space(self, end)) {
        return NULL;
    }
    struct record *record = (struct record *)&self->ring_bytes[self->position % RING_BYTES];
    if (skipped) {
        *record = (struct record){(uint32_t)skipped, RECORD_SKIP, 0};
        self->position += skipped;
        record = (struct record *)self->ring_bytes;
    }
    *record = (struct record){(uint32_t)size, (uint16_t)type, 0};
    return record;
}

void ring_publish(struct thread *self, struct record *record)
{
    self->position += record->size;
    /* The collector has read the cache lines ahead, so writing them means taking them back from its
     * core. The prefetch starts that early. */
    __builtin_prefetch(&self->ring_bytes[(self->position + PREFETCH_BYTES) % RING_BYTES], 1);
    /* Release: the collector that sees the new position sees the whole record. */
    atomic_store_explicit(&self->ring->written, self->position, memory_order_release);
}
