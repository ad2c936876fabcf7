/* ChaCha20-Poly1305, in place. It names BearSSL's portable code, since choosing a faster one takes
 * CPUID, which an enclave may not run. */
#ifndef EXAMPLES_CIPHER_H
#define EXAMPLES_CIPHER_H

#include <stdbool.h>

#include <bearssl.h>

enum { NONCE_SIZE = 12, TAG_SIZE = 16 };

struct cipher {
    const uint8_t *key, *nonce;
    const void *context; /* authenticated, but not encrypted */
    size_t context_size;
};

/* Appends the tag. */
static inline void cipher_seal(struct cipher cipher, uint8_t *text, size_t length)
{
    br_poly1305_ctmul_run(cipher.key, cipher.nonce, text, length, cipher.context,
                          cipher.context_size, text + length, br_chacha20_ct_run, 1);
}

/* `length` does not count the tag. */
static inline bool cipher_open(struct cipher cipher, uint8_t *text, size_t length)
{
    uint8_t tag[TAG_SIZE], difference = 0;
    br_poly1305_ctmul_run(cipher.key, cipher.nonce, text, length, cipher.context,
                          cipher.context_size, tag, br_chacha20_ct_run, 0);
    for (size_t i = 0; i < TAG_SIZE; i++) {
        difference |= tag[i] ^ text[length + i];
    }
    return difference == 0;
}

#endif
