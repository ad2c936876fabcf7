/* Checks and copies a call's buffers, and turns its words back into a marshalling struct. */
#include "call.h"

#include <wchar.h>

enum { ALIGNMENT = _Alignof(max_align_t) };

size_t text_size(const void *text, size_t unit)
{
    return unit == 1 ? strlen(text) + 1 : (wcslen(text) + 1) * sizeof(wchar_t);
}

bool buffers_are_copyable(const struct ecall *ecall, const uint64_t *words)
{
    EACH_BIT (word, ecall->opaque) {
        if (words[word]) {
            return false;
        }
    }
    uint32_t buffers = ecall->inputs | ecall->outputs;
    EACH_BIT (word, buffers) {
        size_t size = buffer_size(ecall, words, word);
        if (size == TOO_LARGE) {
            return false;
        }
        /* If an output overlaps another buffer, its final contents may depend on the overlap, which
         * a cached answer would not reproduce. Two inputs may overlap. */
        uint32_t others = ecall->outputs >> word & 1 ? buffers : ecall->outputs;
        EACH_BIT (other, others & ~(1U << word)) {
            if (words[other] - words[word] < size) {
                return false;
            }
        }
    }
    return true;
}

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void *words_copy_inputs(struct allocator *allocator, const struct ecall *ecall, uint64_t *words,
                        size_t head)
{
    size_t sizes[MAX_WORDS], total = aligned(head);
    EACH_BIT (word, ecall->inputs) {
        sizes[word] = buffer_size(ecall, words, word);
        total += aligned(sizes[word]);
    }
    char *block = allocator_alloc(allocator, total);
    if (!block) {
        return NULL;
    }
    char *next = block + aligned(head);
    EACH_BIT (word, ecall->inputs) {
        if (sizes[word]) {
            words[word] = (uintptr_t)memcpy(next, address_in(words[word]), sizes[word]);
            next += aligned(sizes[word]);
        }
    }
    return block;
}

void words_to_struct(const struct ecall *ecall, const uint64_t *words, void *ms)
{
    for (unsigned word = 1; word < ecall->n_words; word++) {
        size_t size = size_of_type(ecall->fields[word].type);
        const void *value = size > sizeof *words ? address_in(words[word]) : &words[word];
        memcpy((char *)ms + ecall->fields[word].offset, value, size);
    }
}
