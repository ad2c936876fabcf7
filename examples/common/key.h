#ifndef EXAMPLES_KEY_H
#define EXAMPLES_KEY_H

#include <stdint.h>

enum { KEY_SIZE = 32 };

/* A real enclave would be given its key after attestation. These take a public one from their host,
 * so that every run gives the same output. */
#define PUBLIC_DEMO_KEY ((const uint8_t *)"callfold's example: not a secret")

#endif
