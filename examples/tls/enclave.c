/* BearSSL's client. Its keys never leave the enclave, and its records pass through OCalls. */
#include <stdbool.h>
#include <string.h>

#include "engine.h"
#include "sgx_trts.h"
#include "tls_t.h"

static br_ssl_client_context client;
static br_x509_knownkey_context verifier;
static struct public_key server_key;
static uint8_t records[BR_SSL_BUFSIZE_BIDI];
static enum tls_state state;
static int last_error;

static int seed(const br_prng_class **generator)
{
    uint8_t entropy[32];
    if (sgx_read_rand(entropy, sizeof entropy) != SGX_SUCCESS) {
        return 0;
    }
    (*generator)->update(generator, entropy, sizeof entropy);
    return 1;
}

/* Takes the place of BearSSL's own, which opens /dev/urandom. */
br_prng_seeder br_prng_seeder_system(const char **name)
{
    if (name) {
        *name = "sgx_read_rand";
    }
    return seed;
}

static bool fail(int error)
{
    last_error = error;
    if (error != TLS_WANT_READ) {
        state = TLS_CLOSED;
    }
    return false;
}

static bool send_records(void)
{
    size_t length;
    int64_t sent;
    const uint8_t *data = br_ssl_engine_sendrec_buf(&client.eng, &length);
    if (net_send(&sent, data, length) != SGX_SUCCESS || sent <= 0 || (size_t)sent > length) {
        return fail(TLS_BROKEN);
    }
    br_ssl_engine_sendrec_ack(&client.eng, sent);
    return true;
}

static bool receive_records(bool wait)
{
    size_t capacity;
    int64_t received;
    uint8_t *data = br_ssl_engine_recvrec_buf(&client.eng, &capacity);
    if (!data || net_receive(&received, data, capacity, wait) != SGX_SUCCESS ||
        (size_t)received > capacity) {
        return fail(TLS_BROKEN);
    }
    if (received == 0) {
        return fail(TLS_WANT_READ);
    }
    br_ssl_engine_recvrec_ack(&client.eng, received);
    return true;
}

/* Moves records until all are sent and the engine is ready for `goal`. */
static bool run_until(unsigned goal, bool wait)
{
    for (;;) {
        unsigned ready = br_ssl_engine_current_state(&client.eng);
        if (state == TLS_CLOSED || ready & BR_SSL_CLOSED) {
            int error = br_ssl_engine_last_error(&client.eng);
            return fail(error ? error : TLS_BROKEN);
        }
        if (ready & goal && !(ready & BR_SSL_SENDREC)) {
            return true;
        }
        if (!(ready & BR_SSL_SENDREC ? send_records() : receive_records(wait))) {
            return false;
        }
    }
}

int tls_connect(const struct public_key *server)
{
    if (!server) {
        return BR_ERR_BAD_PARAM;
    }
    server_key = *server;
    br_ec_public_key key = {BR_EC_secp256r1, server_key.point, sizeof server_key.point};
    br_x509_knownkey_init_ec(&verifier, &key, BR_KEYTYPE_SIGN);
    br_ssl_client_zero(&client);
    choose_algorithms(&client.eng);
    br_ssl_engine_set_x509(&client.eng, &verifier.vtable);
    br_ssl_engine_set_buffer(&client.eng, records, sizeof records, 1);
    br_ssl_client_reset(&client, NULL, 0);
    state = TLS_HANDSHAKING;
    if (!run_until(BR_SSL_SENDAPP, true)) {
        return last_error;
    }
    state = TLS_ESTABLISHED;
    return 0;
}

enum tls_state tls_get_state(void)
{
    return state;
}

int64_t tls_write(const void *data, size_t length)
{
    if (!data || !run_until(BR_SSL_SENDAPP, true)) {
        return -1;
    }
    size_t room;
    uint8_t *plain = br_ssl_engine_sendapp_buf(&client.eng, &room);
    length = length < room ? length : room;
    memcpy(plain, data, length);
    br_ssl_engine_sendapp_ack(&client.eng, length);
    br_ssl_engine_flush(&client.eng, 0);
    return run_until(BR_SSL_SENDAPP, true) ? (int64_t)length : -1;
}

int64_t tls_read(void *data, size_t capacity)
{
    if (!data || !run_until(BR_SSL_RECVAPP, false)) {
        return -1;
    }
    size_t length;
    const uint8_t *plain = br_ssl_engine_recvapp_buf(&client.eng, &length);
    length = length < capacity ? length : capacity;
    memcpy(data, plain, length);
    br_ssl_engine_recvapp_ack(&client.eng, length);
    return (int64_t)length;
}

int tls_get_error(void)
{
    return last_error;
}

void tls_shutdown(void)
{
    br_ssl_engine_close(&client.eng);
    run_until(BR_SSL_CLOSED, true);
}
