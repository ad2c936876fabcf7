/* Reads and writes an element: 1 to 8 bytes of the host's memory, at any alignment. It
 * accesses only whole aligned words. Such a word never reaches into the enclave, because the
 * enclave begins and ends on a page boundary. The accesses are in assembly, since a sanitizer would
 * object to their touching the bytes around the element. */
#ifndef HOTCALL_ELEMENTS_H
#define HOTCALL_ELEMENTS_H

#include "hotcall_wire.h"
#include "words.h"

/* Cuts `word` to the size of `type`, and extends it to 64 bits again, with the sign if the type is
 * signed. */
INLINE uint64_t narrow(uint64_t word, unsigned type)
{
    unsigned unused = -8 * type & 63;
    word <<= unused;
    return type & HOTCALL_SIGNED ? (uint64_t)((int64_t)word >> unused) : word >> unused;
}

INLINE uint64_t read_word(uint64_t address)
{
    uint64_t word;
    __asm__ volatile("mov (%1), %0" : "=r"(word) : "r"(address) : "memory");
    return word;
}

INLINE uint64_t read_element(uint64_t address, unsigned type)
{
    unsigned skipped = address % 8;
    if (type % 16 == 8 && !skipped) {
        return read_word(address);
    }
    uint64_t word = read_word(address - skipped) >> 8 * skipped;
    if (skipped + (type & HOTCALL_SIZE) > 8) {
        word |= read_word(address - skipped + 8) << (-8 * skipped & 63);
    }
    return narrow(word, type);
}

/* Replaces the bits in `mask` of an aligned word. It does so atomically, since another thread may
 * be writing the word's other bytes. */
static inline void write_bits(uint64_t address, uint64_t bits, uint64_t mask)
{
    uint64_t old = read_word(address);
    for (bool written = false; !written;) { // NOLINT(bugprone-infinite-loop): the asm sets it
        __asm__ volatile("lock cmpxchg %3, (%2)"
                         : "+a"(old), "=@ccz"(written)
                         : "r"(address), "r"((old & ~mask) | (bits & mask))
                         : "memory");
    }
}

INLINE void write_word(uint64_t address, uint64_t word)
{
    __asm__ volatile("mov %1, (%0)" : : "r"(address), "r"(word) : "memory");
}

/* Replaces the bits in `mask` of the 8 bytes at `address`, whose words no other thread writes. */
INLINE void write_private(uint64_t address, uint64_t mask, uint64_t value)
{
    unsigned skipped = 8 * (address % 8);
    uint64_t first = address & -8;
    value &= mask;
    write_word(first, (read_word(first) & ~(mask << skipped)) | value << skipped);
    if (skipped && mask >> (64 - skipped)) {
        unsigned written = 64 - skipped;
        write_word(first + 8, (read_word(first + 8) & ~(mask >> written)) | value >> written);
    }
}

INLINE void write_element(uint64_t address, unsigned type, uint64_t value)
{
    unsigned skipped = address % 8, size = type & HOTCALL_SIZE;
    if (size == 8 && !skipped) {
        /* With release order, a host thread that sees this word also sees the earlier calls'
         * effects. */
        __atomic_store_n((uint64_t *)address, value, __ATOMIC_RELEASE);
        return;
    }
    uint64_t mask = narrow(UINT64_MAX, size);
    write_bits(address - skipped, value << 8 * skipped, mask << 8 * skipped);
    if (skipped + size > 8) {
        unsigned written = -8 * skipped & 63;
        write_bits(address - skipped + 8, value >> written, mask >> written);
    }
}

#endif
