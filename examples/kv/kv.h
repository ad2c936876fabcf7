#ifndef KV_H
#define KV_H

#include <stddef.h>
#include <stdint.h>

enum { NAME_SIZE = 32 };

enum operation { PUT = 1, GET, FOUND, MISSING, STORED };

/* 0 is no session. */
typedef uint64_t session_t;

/* The store sees a keyed hash in place of the name, and the value encrypted. */
struct message {
    uint8_t operation;
    uint8_t name[NAME_SIZE];
    uint8_t value[]; /* of PUT and FOUND, to the end of the message */
};

#endif
