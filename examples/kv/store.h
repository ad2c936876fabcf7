/* The untrusted store, in memory. */
#ifndef KV_STORE_H
#define KV_STORE_H

#include "kv.h"

/* Replaces a request with its reply, and returns the reply's length. The buffer must have room for
 * the longest message that was ever stored. */
size_t store_answer(struct message *message, size_t length);

#endif
