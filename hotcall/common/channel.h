/* The protocol of a hot channel. It is the same for ECalls and OCalls, and has one worker and one
 * sender at a time.
 *
 * The sender posts a request with the next serial number, and polls for the answer. The request is
 * then claimed exactly once, by a compare-and-swap on `claimed`. Either the worker claims it and
 * answers it, or the sender tires of waiting, claims it back, and makes an ordinary call. So
 * between requests, the worker may leave or be descheduled at any time. */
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

/* Returns the call's id from a request's header, or the status from an answer's header. */
INLINE uint32_t detail_of(uint64_t header)
{
    return (uint32_t)(header >> 32);
}

INLINE void finish(struct hotcall_request *request, sgx_status_t status)
{
    /* With release order, a sender that sees DONE also sees the result and every output. */
    __atomic_store_n(&request->header, hotcall_header(HOTCALL_DONE, status), __ATOMIC_RELEASE);
}

/* Claims the request with this serial number. Returns false if the other side got there first. */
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
    /* With release order, a worker that sees the header also sees the words and what they point
     * to. */
    __atomic_store_n(&channel->request.header, header | serial << SERIAL_SHIFT, __ATOMIC_RELEASE);
    store(&channel->serial, serial);
}

INLINE uint64_t channel_peek(const struct hotcall_channel *channel)
{
    return __atomic_load_n(&channel->request.header, __ATOMIC_ACQUIRE);
}

/* Polls the header up to `polls` more times, and returns the last one read. With `until_done` it
 * waits for the answer, as a sender does; otherwise it waits for a request, as the worker does.
 *
 * The pause comes before the read, because an early read would only take the cache line away from
 * the side that is about to write it. */
INLINE uint64_t channel_poll(const struct hotcall_channel *channel, bool until_done, uint64_t polls)
{
    for (;; polls--) {
        __builtin_ia32_pause();
        uint64_t header = channel_peek(channel);
        if ((command_of(header) == HOTCALL_DONE) == until_done || !polls) {
            return header;
        }
    }
}

/* Takes the posted request back and closes the channel. Returns false, and does neither, if the
 * worker has already claimed the request. */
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

/* Runs a claimed request, and must end by calling finish() on it. */
typedef void channel_answer(struct hotcall_request *request, uint64_t header);

/* The worker's loop: opens the channel, and answers requests until `patience` polls in a row find
 * none. */
INLINE void channel_serve(struct hotcall_channel *channel, uint64_t patience,
                          channel_answer *answer)
{
    store(&channel->open, 1);
    for (uint64_t header; command_of(header = channel_poll(channel, false, patience));) {
        /* After each answer, the worker claims the next serial number before that request is
         * posted, so that the compare-and-swap overlaps the answer's way to the sender. `header` is
         * 0 until that request is read. If none comes within RESERVED_POLLS, the worker gives the
         * claim up. */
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
