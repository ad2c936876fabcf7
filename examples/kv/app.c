/* A key-value server after SecureKeeper, and clients for it. Each request makes four ECalls, two of
 * which copy a large buffer in and out for a message of about a hundred bytes. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "../common/host.h"
#include "../common/key.h"
#include "kv_u.h"
#include "store.h"

enum { BUFFER_SIZE = 16384, CLIENTS = 4, NODES = 25, READS_PER_WRITE = 4 };

static sgx_enclave_id_t eid;

/* Replaces a request with its reply, and returns the reply's length, or 0 if it was refused. */
static size_t serve_request(session_t session, struct message *message, size_t length)
{
    uint64_t is_open, request_length, reply_length;
    check(kv_is_open(eid, &is_open, session));
    if (!is_open) {
        return 0;
    }
    check(kv_from_client(eid, &request_length, session, message, length, BUFFER_SIZE));
    if (!request_length) {
        return 0;
    }
    size_t stored_length = store_answer(message, request_length);
    check(kv_from_store(eid, &reply_length, session, message, stored_length, BUFFER_SIZE));
    check(kv_charge(eid, session, length + reply_length));
    return reply_length;
}

/* Writes `value` to `name`, or reads `name`. Returns whether it now holds `value`. */
static bool request(session_t session, enum operation operation, const char *name,
                    const char *value)
{
    uint8_t buffer[BUFFER_SIZE] = {0};
    struct message *message = (struct message *)buffer;
    size_t size = strlen(value) + 1, sent = operation == PUT ? size : 0;
    message->operation = operation;
    snprintf((char *)message->name, NAME_SIZE, "%s", name);
    memcpy(message->value, value, sent);

    size_t length = serve_request(session, message, sizeof *message + sent);
    if (operation == PUT) {
        return length && message->operation == STORED;
    }
    return length == sizeof *message + size && memcmp(message->value, value, size) == 0;
}

static void run_client(int client)
{
    session_t session;
    check(kv_open(eid, &session, PUBLIC_DEMO_KEY));
    int right = 0, requests = NODES * (1 + READS_PER_WRITE);
    for (int i = 0; i < requests; i++) {
        int node = i % NODES;
        char name[NAME_SIZE], value[100];
        snprintf(name, sizeof name, "/services/%d", node);
        snprintf(value, sizeof value, "host=node-%d.example port=%d owner=client-%d", node,
                 8000 + node, client);
        right += request(session, i < NODES ? PUT : GET, name, value);
    }
    uint64_t charged;
    check(kv_close(eid, &charged, session));
    printf("client %d: %d of %d replies were right, %" PRIu64 " bytes charged\n", client, right,
           requests, charged);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        errx(2, "usage: app ENCLAVE");
    }
    eid = open_enclave(argv[1]);
    for (int client = 1; client <= CLIENTS; client++) {
        run_client(client);
    }
    check(sgx_destroy_enclave(eid));
    return 0;
}
