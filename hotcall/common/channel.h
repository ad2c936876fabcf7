/* The protocol of a hot channel, in either direction: one sender at a time, and one worker.
 *
 * A posted request is claimed exactly once: by the worker, which then answers it, or by its
 * sender, which then makes an ordinary call. So a worker may leave, or lose its core, at any time
 * between requests. */
#ifndef HOTCALL_CHANNEL_H
#define HOTCALL_CHANNEL_H

#include "hotcall_wire.h"
#include "sgx_error.h"
#include "words.h"

enum { SERIAL_SHIFT = 8, SERIAL_MASK = 0xffffff };

INLINE uint8_t command_of(uint64_t header)
{
    return (uint8_t)header;
}

INLINE uint32_t detail_of(uint64_t header)
{
    return (uint32_t)(header >> 32);
}

INLINE void finish(struct hotcall_request *request, sgx_status_t status)
{
    /* Release: the sender that sees DONE sees the result and every output. */
    __atomic_store_n(&request->header, hotcall_header(HOTCALL_DONE, status), __ATOMIC_RELEASE);
}

INLINE bool channel_claim(struct hotcall_channel *channel, uint64_t serial)
{
    uint64_t previous = (serial - 1) & SERIAL_MASK;
    return __atomic_compare_exchange_n(&channel->claimed, &previous, serial & SERIAL_MASK, false,
                                       __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

INLINE bool channel_accepts(const struct hotcall_channel *channel)
{
    return load(&channel->open) || load(&channel->dedicated);
}

/* `serial` is one more than that of the previous request. */
INLINE void channel_post(struct hotcall_channel *channel, uint64_t header, uint64_t serial)
{
    header |= (serial & SERIAL_MASK) << SERIAL_SHIFT;
    /* Release: the worker that sees the header sees the words, and what they point to. */
    __atomic_store_n(&channel->request.header, header, __ATOMIC_RELEASE);
}

/* Polls for the answer, at least once, and gives the header that it saw last. */
INLINE uint64_t channel_await(const struct hotcall_channel *channel, uint64_t polls)
{
    for (;; polls--) {
        uint64_t header = __atomic_load_n(&channel->request.header, __ATOMIC_ACQUIRE);
        if (command_of(header) == HOTCALL_DONE || !polls) {
            return header;
        }
        __builtin_ia32_pause();
    }
}

/* Takes the request back unless the worker has begun it, and closes the channel. */
static inline bool channel_withdraw(struct hotcall_channel *channel, uint64_t serial)
{
    if (!channel_claim(channel, serial)) {
        return false;
    }
    store(&channel->request.header, HOTCALL_DONE);
    store(&channel->withdrawn, 1);
    store(&channel->open, 0);
    return true;
}

typedef void channel_answer(struct hotcall_request *request, uint64_t header);

/* Returns after `patience` empty polls. */
INLINE void channel_serve(struct hotcall_channel *channel, uint64_t patience,
                          channel_answer *answer)
{
    store(&channel->open, 1);
    for (uint64_t idle = 0; idle <= patience; idle++) {
        uint64_t header = __atomic_load_n(&channel->request.header, __ATOMIC_ACQUIRE);
        if (command_of(header) != HOTCALL_DONE && channel_claim(channel, header >> SERIAL_SHIFT)) {
            answer(&channel->request, header);
            idle = 0;
        }
        __builtin_ia32_pause();
    }
    store(&channel->open, 0);
}

#endif
