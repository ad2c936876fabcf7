/* Copies an OCall's marshalling struct and buffers, so that it can be made after its proxy has
 * returned. The enclave does this to post an OCall, and the host to remember one.
 *
 * For the enclave, the layout, the struct and the copy are all the host's memory. So each word of
 * them is read once, and each range is passed to `may_read` first. */
#ifndef HOTCALL_CAPTURE_H
#define HOTCALL_CAPTURE_H

#include "elements.h"
#include "mailbox.h"

/* An element at the very end of a range may reach into the next two words, so every range is
 * checked with this many bytes more. */
enum { OVERHANG = 16, PAGE_BYTES = 4096 };
#define NOT_CAPTURED UINT64_MAX

typedef bool range_test(uint64_t address, uint64_t size);

/* Each part of a copy begins on 16 bytes, which suits any type. */
INLINE uint64_t padded_words(uint64_t bytes)
{
    return (bytes + 15) / 16 * 2;
}

/* Returns how many bytes of a range lie in its chunk of 8 that begins at `at`. */
INLINE unsigned chunk_size(uint64_t size, uint64_t at)
{
    return size - at < 8 ? (unsigned)(size - at) : 8;
}

INLINE uint64_t field_address(uint64_t ms, uint64_t struct_size, uint64_t field)
{
    return ms + clamp(field >> FIELD_SHIFT, struct_size);
}

/* Returns a field's value, or `otherwise` for the field 0. */
INLINE uint64_t field_value(uint64_t ms, uint64_t struct_size, uint64_t field, uint64_t otherwise)
{
    return field ? read_element(field_address(ms, struct_size, field), (uint16_t)field) : otherwise;
}

/* Returns a string's size with its terminator, or NOT_CAPTURED if it is over `limit`. */
INLINE uint64_t text_bytes(uint64_t address, uint64_t limit, range_test *may_read)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t before = address % 8, first = address - before;
    for (uint64_t at = first; at - first < before + limit; at += 8) {
        if ((at == first || at % PAGE_BYTES == 0) && !may_read(at, 8)) {
            break;
        }
        uint64_t word = read_word(at) | (at == first ? ((uint64_t)1 << 8 * before) - 1 : 0);
        uint64_t zeroes = (word - ones) & ~word & ones << 7;
        if (zeroes) {
            return at + (uint64_t)__builtin_ctzll(zeroes) / 8 + 1 - address;
        }
    }
    return NOT_CAPTURED;
}

/* Returns the size of the buffer at `address`, or any larger number if that is over `limit`. */
INLINE uint64_t buffer_bytes(const struct ocall_buffer *buffer, uint64_t ms, uint64_t struct_size,
                             uint64_t address, uint64_t limit, range_test *may_read)
{
    uint64_t bytes = load(&buffer->unit);
    if (!bytes) {
        return text_bytes(address, limit, may_read);
    }
    uint64_t size = field_value(ms, struct_size, load(&buffer->size), 1);
    uint64_t count = field_value(ms, struct_size, load(&buffer->count), 1);
    bool overflows =
        __builtin_mul_overflow(bytes, size, &bytes) || __builtin_mul_overflow(bytes, count, &bytes);
    return overflows ? NOT_CAPTURED : bytes;
}

INLINE void copy_padded(uint64_t *to, uint64_t from, uint64_t size)
{
    uint64_t at = 0;
    for (; at + 8 <= size; at += 8) {
        store(to++, read_element(from + at, 8));
    }
    for (; at < 8 * padded_words(size); at += 8) {
        store(to++, at < size ? read_element(from + at, chunk_size(size, at)) : 0);
    }
}

/* Copies the OCall whose struct is at `ms` to `to`, which has an even `room` of words, and points
 * the copied struct at the copied buffers. Returns the words used, or NOT_CAPTURED. */
INLINE uint64_t capture(const struct ocall_layout *layout, uint64_t struct_size, uint64_t ms,
                        uint64_t *to, uint64_t room, range_test *may_read)
{
    if (!struct_size) {
        return ms ? NOT_CAPTURED : 0;
    }
    if (struct_size > MAX_OCALL_STRUCT || struct_size > 8 * room ||
        !may_read(ms, struct_size + OVERHANG)) {
        return NOT_CAPTURED;
    }
    copy_padded(to, ms, struct_size);
    uint64_t used = padded_words(struct_size), n_buffers = load(&layout->n_buffers);
    for (uint64_t i = 0; i < n_buffers && i < MAX_OCALL_BUFFERS; i++) {
        const struct ocall_buffer *buffer = &layout->buffers[clamp(i, MAX_OCALL_BUFFERS)];
        uint64_t offset = clamp(load(&buffer->offset), struct_size), limit = 8 * (room - used);
        uint64_t address = read_element(ms + offset, 8);
        if (!address) {
            continue;
        }
        uint64_t bytes = buffer_bytes(buffer, ms, struct_size, address, limit, may_read);
        if (bytes > limit || !may_read(address, bytes + OVERHANG)) {
            return NOT_CAPTURED;
        }
        copy_padded(to + used, address, bytes);
        store(to + offset / 8, (uintptr_t)(to + used));
        used += padded_words(bytes);
    }
    return used;
}

#endif
