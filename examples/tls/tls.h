#ifndef TLS_H
#define TLS_H

#include <stdint.h>

enum tls_state { TLS_CLOSED, TLS_HANDSHAKING, TLS_ESTABLISHED };

/* Positive errors are BearSSL's own. */
enum { TLS_WANT_READ = -1, TLS_BROKEN = -2 };

/* A point of the curve P-256. */
struct public_key {
    uint8_t point[65];
};

#endif
