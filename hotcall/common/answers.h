/* Reads an answer in a mailbox. The enclave does this to take the answer, and the host to compare
 * it with the real one under --verify. */
#ifndef HOTCALL_ANSWERS_H
#define HOTCALL_ANSWERS_H

#include "capture.h"

struct answer_reader {
    const struct mailbox *mailbox;
    uint64_t at;
};

INLINE uint64_t next_word(struct answer_reader *reader)
{
    return load(&reader->mailbox->answers[reader->at++ % ANSWER_WORDS]);
}

INLINE struct answer_head read_answer_head(struct answer_reader *reader)
{
    struct answer_head head;
    head.id = next_word(reader);
    head.host_errno = next_word(reader);
    head.n_checks = next_word(reader);
    head.n_writes = next_word(reader);
    return head;
}

enum piece_use { COMPARE_PIECES, WRITE_PIECES };

INLINE bool apply_piece(struct answer_reader *reader, uint64_t ms, enum piece_use use,
                        range_test *may_read)
{
    uint64_t pointer = next_word(reader), size = next_word(reader), address = ms;
    if (pointer) {
        if (!may_read(ms + pointer - 1, OVERHANG)) {
            return false;
        }
        address = read_element(ms + pointer - 1, 8);
    }
    if (size > (uint64_t)8 * MAX_QUESTION_WORDS || !may_read(address, size + OVERHANG)) {
        return false;
    }
    for (uint64_t at = 0; at < size; at += 8) {
        uint64_t mask = next_word(reader), value = next_word(reader);
        if (use == WRITE_PIECES) {
            write_private(address + at, mask, value);
        } else if ((read_element(address + at, chunk_size(size, at)) ^ value) & mask) {
            return false;
        }
    }
    return true;
}

/* Compares the next `n` pieces with the memory of the OCall whose struct is at `ms`, or writes them
 * there. Returns false if they differ, or if `may_read` refuses that memory. */
INLINE bool apply_pieces(struct answer_reader *reader, uint64_t n, uint64_t ms, enum piece_use use,
                         range_test *may_read)
{
    bool fits = n <= 1 + MAX_OCALL_BUFFERS;
    for (uint64_t i = 0; fits && i < n; i++) {
        fits = apply_piece(reader, ms, use, may_read);
    }
    return fits;
}

#endif
