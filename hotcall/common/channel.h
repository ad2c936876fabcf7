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

enum { SERIAL_SHIFT = 8, SERIAL_MASK = 0xffffff, RESERVED_POLLS = 32 };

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

INLINE void channel_post(struct hotcall_channel *channel, uint64_t header)
{
    uint64_t serial = (load(&channel->serial) + 1) & SERIAL_MASK;
    /* Release: the worker that sees the header sees the words, and what they point to. */
    __atomic_store_n(&channel->request.header, header | serial << SERIAL_SHIFT, __ATOMIC_RELEASE);
    store(&channel->serial, serial);
}

INLINE uint64_t channel_peek(const struct hotcall_channel *channel)
{
    return __atomic_load_n(&channel->request.header, __ATOMIC_ACQUIRE);
}

/* Polls until the request is done, or until there is one, and gives the header that it saw last.
 * The pause comes first: an early poll only takes the line from the side that is about to write. */
INLINE uint64_t channel_poll(const struct hotcall_channel *channel, bool done, uint64_t polls)
{
    for (;; polls--) {
        __builtin_ia32_pause();
        uint64_t header = channel_peek(channel);
        if ((command_of(header) == HOTCALL_DONE) == done || !polls) {
            return header;
        }
    }
}

/* Takes the request back unless the worker has claimed it, and closes the channel. */
static inline bool channel_withdraw(struct hotcall_channel *channel)
{
    if (!channel_claim(channel, load(&channel->serial))) {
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
    for (uint64_t header; command_of(header = channel_poll(channel, false, patience));) {
        /* While an answer is in flight, the next request is claimed in advance, for a moment. */
        for (uint64_t serial = header >> SERIAL_SHIFT; channel_claim(channel, serial); serial++) {
            header = header ? header : channel_poll(channel, false, RESERVED_POLLS);
            if (command_of(header) == HOTCALL_DONE) {
                store(&channel->claimed, (serial - 1) & SERIAL_MASK);
                break;
            }
            answer(&channel->request, header);
            header = 0;
        }
    }
    store(&channel->open, 0);
}

#endif
