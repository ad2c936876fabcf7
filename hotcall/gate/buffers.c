/* The buffers of a cached call. Each copy follows a word with its length. */
#include "../common/zeroes.h"
#include "keys.h"

bool hotcall_buffers_overlap(const struct ecall *ecall, const uint64_t *words, uint32_t mask,
                             uint64_t address, size_t size)
{
    EACH_WORD(word, size ? mask : 0)
    {
        size_t own = buffer_size(ecall, words, word);
        if (own && words[word] < address + size && address < words[word] + own) {
            return true;
        }
    }
    return false;
}

/* Once the call has written over an input, what it was asked is lost. */
bool hotcall_buffers_may_keep(const struct ecall *ecall, const uint64_t *words)
{
    if (is_opaque(ecall, words)) {
        return false;
    }
    EACH_WORD(out, ecall->input_mask ? ecall->output_mask : 0)
    {
        size_t size = buffer_size(ecall, words, out);
        if (hotcall_buffers_overlap(ecall, words, ecall->input_mask, words[out], size)) {
            return false;
        }
    }
    return true;
}

static size_t words_for(size_t size)
{
    return 1 + (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

void *hotcall_buffers_save(const struct ecall *ecall, uint64_t *words, const void *trimmed_at)
{
    size_t sizes[MAX_WORDS], total = 1;
    EACH_WORD(word, ecall->pointer_mask)
    {
        size_t size = buffer_size(ecall, words, word);
        if (ecall->pointers[word].role == HOTCALL_WRITTEN) {
            size_t used = (uintptr_t)trimmed_at - words[word];
            size = used < size ? used : without_last_zeroes(address_in(words[word]), size);
        }
        sizes[word] = size;
        total += words_for(sizes[word]);
    }
    uint64_t *block = malloc(total * sizeof *block), *next = block;
    EACH_WORD(word, block ? ecall->pointer_mask : 0)
    {
        if (words[word]) {
            *next = sizes[word];
            words[word] = (uintptr_t)memcpy(next + 1, address_in(words[word]), sizes[word]);
            next += words_for(sizes[word]);
        }
    }
    return block;
}

void hotcall_buffers_restore(const struct ecall *ecall, const uint64_t *saved,
                             const uint64_t *words)
{
    EACH_WORD(word, ecall->output_mask)
    {
        size_t size = buffer_size(ecall, words, word);
        if (size) {
            const uint64_t *copy = address_in(saved[word]);
            char *output = address_in(words[word]);
            memcpy(output, copy, copy[-1]);
            memset(output + copy[-1], 0, size - copy[-1]);
        }
    }
}
