/* The other end: a TLS server on a thread of this program, outside the enclave. */
#ifndef TLS_CONTROLLER_H
#define TLS_CONTROLLER_H

#include "tls.h"

/* The switch asks where an address lies, and the controller returns the message with the port. */
struct message {
    uint32_t address, port;
};

/* Makes a key, starts the server on loopback, and returns a socket that is connected to it. */
int controller_start(struct public_key *key);

/* The server holds each answer back until this is called. Returns once the answer has arrived. */
void controller_let_answer(void);

/* Waits for the server to see the end of the connection. */
void controller_join(void);

#endif
