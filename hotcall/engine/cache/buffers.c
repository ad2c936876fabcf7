/* A cache entry's copies of its call's buffers. One block holds the inputs and then the outputs,
 * each preceded by a word with its length. An output buffer is often far larger than what the call
 * wrote to it, so its trailing zeroes are not saved. */
#include "cache.h"

/* Returns how many words a saved buffer of `size` bytes takes, with the word for its length. */
static size_t words_for(size_t size)
{
    return 1 + (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

/* Returns `size` less the buffer's trailing zeroes, counted in whole blocks of 64 bytes. */
static size_t without_trailing_zeroes(const void *bytes, size_t size)
{
    for (uint64_t part[8]; size >= sizeof part; size -= sizeof part) {
        memcpy(part, (const char *)bytes + size - sizeof part, sizeof part);
        if (part[0] | part[1] | part[2] | part[3] | part[4] | part[5] | part[6] | part[7]) {
            break;
        }
    }
    return size;
}

static uint64_t hash_bytes(uint64_t hash, const unsigned char *bytes, size_t size)
{
    uint64_t part = 0;
    for (; size >= sizeof part; size -= sizeof part, bytes += sizeof part) {
        memcpy(&part, bytes, sizeof part);
        hash = mix(hash + 1, part);
    }
    for (; size; size--) {
        hash = mix(hash + 1, *bytes++);
    }
    return hash;
}

uint64_t buffers_hash(const struct ecall *ecall, const uint64_t *words)
{
    uint64_t hash = 0;
    EACH_BIT (word, ecall->inputs) {
        hash = hash_bytes(hash, address_in(words[word]), buffer_size(ecall, words, word));
    }
    return hash;
}

static uint64_t *append(uint64_t *next, uint64_t address, size_t size)
{
    *next = size;
    if (size) {
        memcpy(next + 1, address_in(address), size);
    }
    return next + words_for(size);
}

uint64_t *buffers_save(struct allocator *allocator, const struct ecall *ecall, const uint64_t *key,
                       const uint64_t *words, const void *zeroes_from)
{
    size_t used[MAX_WORDS], total = 0;
    EACH_BIT (word, ecall->inputs) {
        total += words_for(buffer_size(ecall, key, word));
    }
    EACH_BIT (word, ecall->outputs) {
        size_t size = buffer_size(ecall, words, word);
        /* This wraps, so it is below `size` only if `zeroes_from` points into this output. */
        size_t before_zeroes = (uintptr_t)zeroes_from - words[word];
        used[word] = before_zeroes < size ? before_zeroes
                                          : without_trailing_zeroes(address_in(words[word]), size);
        total += words_for(used[word]);
    }
    uint64_t *saved = allocator_alloc(allocator, total * sizeof *saved), *next = saved;
    if (!saved) {
        return NULL;
    }
    EACH_BIT (word, ecall->inputs) {
        next = append(next, key[word], buffer_size(ecall, key, word));
    }
    EACH_BIT (word, ecall->outputs) {
        next = append(next, words[word], used[word]);
    }
    return saved;
}

bool buffers_match(const struct ecall *ecall, const uint64_t *saved, const uint64_t *words)
{
    EACH_BIT (word, ecall->inputs) {
        size_t size = buffer_size(ecall, words, word);
        if (*saved != size || (size && memcmp(saved + 1, address_in(words[word]), size) != 0)) {
            return false;
        }
        saved += words_for(size);
    }
    return true;
}

static const uint64_t *saved_outputs(const struct ecall *ecall, const uint64_t *saved)
{
    for (int n = __builtin_popcount(ecall->inputs); n; n--) {
        saved += words_for(*saved);
    }
    return saved;
}

void buffers_restore(const struct ecall *ecall, const uint64_t *saved, const uint64_t *words)
{
    saved = saved_outputs(ecall, saved);
    EACH_BIT (word, ecall->outputs) {
        size_t size = buffer_size(ecall, words, word);
        if (size) {
            char *output = address_in(words[word]);
            memcpy(output, saved + 1, *saved);
            memset(output + *saved, 0, size - *saved);
        }
        saved += words_for(*saved);
    }
}

/* Adds an output to a digest. Trailing zeroes are skipped, since a saved output may lack them. */
static uint64_t digest_output(uint64_t digest, const unsigned char *bytes, size_t size)
{
    while (size && !bytes[size - 1]) {
        size--;
    }
    return hash_bytes(mix(digest + 1, size), bytes, size);
}

uint64_t answer_digest(const struct ecall *ecall, const uint64_t *words)
{
    uint64_t digest = ecall->outputs & 1 ? 0 : words[0];
    EACH_BIT (word, ecall->outputs) {
        digest = digest_output(digest, address_in(words[word]), buffer_size(ecall, words, word));
    }
    return digest;
}

uint64_t saved_answer_digest(const struct ecall *ecall, uint64_t result, const uint64_t *saved)
{
    saved = saved_outputs(ecall, saved);
    for (int n = __builtin_popcount(ecall->outputs); n; n--, saved += words_for(*saved)) {
        result = digest_output(result, (const unsigned char *)(saved + 1), *saved);
    }
    return result;
}
