#include "controller.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

#include "engine.h"

enum { PORTS = 4 };

static br_ssl_server_context server;
static pthread_t thread;
static sem_t may_answer;
static int connection, client; /* the two ends */

static int read_records(void *unused, unsigned char *data, size_t capacity)
{
    (void)unused;
    ssize_t length = recv(connection, data, capacity, 0);
    return length > 0 ? (int)length : -1;
}

static int write_records(void *unused, const unsigned char *data, size_t length)
{
    (void)unused;
    return (int)send(connection, data, length, MSG_NOSIGNAL);
}

static void *serve(void *unused)
{
    br_sslio_context io;
    br_sslio_init(&io, &server.eng, read_records, NULL, write_records, NULL);
    struct message message;
    while (br_sslio_read_all(&io, &message, sizeof message) == 0) {
        message.port = 1 + message.address % PORTS;
        sem_wait(&may_answer);
        br_sslio_write_all(&io, &message, sizeof message);
        br_sslio_flush(&io);
    }
    close(connection);
    return unused;
}

static void set_up_server(struct public_key *key)
{
    static uint8_t secret[BR_EC_KBUF_PRIV_MAX_SIZE], records[BR_SSL_BUFSIZE_BIDI];
    static br_ec_private_key private_key;
    static br_x509_certificate certificate;

    br_hmac_drbg_context generator;
    br_hmac_drbg_init(&generator, &br_sha256_vtable, NULL, 0);
    br_prng_seeder seed = br_prng_seeder_system(NULL);
    if (!seed || !seed(&generator.vtable)) {
        errx(1, "there is no source of randomness for a key");
    }
    br_ec_keygen(&generator.vtable, &br_ec_p256_m31, &private_key, secret, BR_EC_secp256r1);
    br_ec_compute_pub(&br_ec_p256_m31, NULL, key->point, &private_key);

    /* The client is told the key beforehand, so the bare key serves as the certificate. */
    certificate = (br_x509_certificate){key->point, sizeof key->point};
    br_ssl_server_zero(&server);
    choose_algorithms(&server.eng);
    br_ssl_server_set_single_ec(&server, &certificate, 1, &private_key, BR_KEYTYPE_SIGN, 0,
                                &br_ec_p256_m31, br_ecdsa_i31_sign_asn1);
    br_ssl_engine_set_buffer(&server.eng, records, sizeof records, 1);
    br_ssl_server_reset(&server);
}

static void connect_on_loopback(void)
{
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&loopback;
    socklen_t size = sizeof loopback;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, address, size) || listen(listener, 1) ||
        getsockname(listener, address, &size) || connect(client, address, size)) {
        err(1, "cannot connect on loopback");
    }
    connection = accept(listener, NULL, NULL);
    if (connection < 0) {
        err(1, "cannot accept on loopback");
    }
    close(listener);
    int on = 1;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

int controller_start(struct public_key *key)
{
    set_up_server(key);
    connect_on_loopback();
    sem_init(&may_answer, 0, 0);
    if (pthread_create(&thread, NULL, serve, NULL)) {
        errx(1, "cannot start the controller's thread");
    }
    return client;
}

void controller_let_answer(void)
{
    sem_post(&may_answer);
    poll(&(struct pollfd){.fd = client, .events = POLLIN}, 1, -1);
}

void controller_join(void)
{
    pthread_join(thread, NULL);
}
