#include <string.h>

#include "../common/cipher.h"
#include "../common/key.h"
#include "kv_t.h"

enum { MAX_SESSIONS = 8, SEALING_SIZE = TAG_SIZE + NONCE_SIZE };

struct session {
    bool open;
    uint8_t name_key[KEY_SIZE], nonce_key[KEY_SIZE], value_key[KEY_SIZE];
    uint8_t name[NAME_SIZE], hidden_name[NAME_SIZE]; /* of the request under way */
    uint64_t charged;
};

/* Slot 0 takes whatever is done to a bad handle, and is never open. */
static struct session sessions[MAX_SESSIONS + 1];

static struct session *find(session_t session)
{
    return &sessions[session <= MAX_SESSIONS ? session : 0];
}

static void keyed_hash(const uint8_t *key, const void *data, size_t length, uint8_t *out,
                       size_t out_size)
{
    br_hmac_key_context prepared;
    br_hmac_context hmac;
    br_hmac_key_init(&prepared, &br_sha256_vtable, key, KEY_SIZE);
    br_hmac_init(&hmac, &prepared, out_size);
    br_hmac_update(&hmac, data, length);
    br_hmac_out(&hmac, out);
}

/* The name is authenticated with the value, so the store cannot pass one value off as another. */
static struct cipher cipher_of(const struct session *session, const uint8_t *nonce)
{
    return (struct cipher){session->value_key, nonce, session->hidden_name, NAME_SIZE};
}

session_t kv_open(const uint8_t *key)
{
    for (session_t handle = 1; key && handle <= MAX_SESSIONS; handle++) {
        struct session *session = &sessions[handle];
        if (!session->open) {
            *session = (struct session){.open = true};
            keyed_hash(key, "name", 4, session->name_key, KEY_SIZE);
            keyed_hash(key, "nonce", 5, session->nonce_key, KEY_SIZE);
            keyed_hash(key, "value", 5, session->value_key, KEY_SIZE);
            return handle;
        }
    }
    return 0;
}

uint64_t kv_is_open(session_t session)
{
    return find(session)->open;
}

uint64_t kv_from_client(session_t handle, void *buffer, size_t length, size_t capacity)
{
    struct session *session = find(handle);
    struct message *message = buffer;
    if (!session->open || !message || length < sizeof *message || length > capacity ||
        capacity - length < SEALING_SIZE) {
        return 0;
    }
    memcpy(session->name, message->name, NAME_SIZE);
    keyed_hash(session->name_key, session->name, NAME_SIZE, session->hidden_name, NAME_SIZE);
    memcpy(message->name, session->hidden_name, NAME_SIZE);
    if (message->operation != PUT) {
        return sizeof *message;
    }
    /* Sessions may share a key, so a counter would repeat. A hash repeats only with its message. */
    size_t value_size = length - sizeof *message;
    uint8_t *nonce = message->value + value_size + TAG_SIZE;
    keyed_hash(session->nonce_key, message, length, nonce, NONCE_SIZE);
    cipher_seal(cipher_of(session, nonce), message->value, value_size);
    return length + SEALING_SIZE;
}

uint64_t kv_from_store(session_t handle, void *buffer, size_t length, size_t capacity)
{
    const struct session *session = find(handle);
    struct message *message = buffer;
    if (!session->open || !message || length < sizeof *message || length > capacity) {
        return 0;
    }
    memcpy(message->name, session->name, NAME_SIZE);
    if (message->operation != FOUND) {
        return sizeof *message;
    }
    if (length < sizeof *message + SEALING_SIZE) {
        return 0;
    }
    size_t value_size = length - sizeof *message - SEALING_SIZE;
    const uint8_t *nonce = message->value + value_size + TAG_SIZE;
    if (!cipher_open(cipher_of(session, nonce), message->value, value_size)) {
        memset(message, 0, length);
        return 0;
    }
    return length - SEALING_SIZE;
}

void kv_charge(session_t session, uint64_t bytes)
{
    find(session)->charged += bytes;
}

uint64_t kv_close(session_t session)
{
    uint64_t charged = find(session)->charged;
    *find(session) = (struct session){0};
    return charged;
}
