/* A switch that asks its controller, over TLS, about each address that it has not seen. As in
 * TLSonSGX, every turn of its main loop also looks for a message, and there seldom is one. */
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/socket.h>

#include "../common/host.h"
#include "controller.h"
#include "tls_u.h"

/* The delay is counted in packets and not in time, so that every run makes the same calls. */
enum { ADDRESSES = 50, TRAIN = 20, CONTROLLER_DELAY = 8 };

static sgx_enclave_id_t eid;
static int connection;
static uint32_t ports[ADDRESSES];
static unsigned flooded, empty_polls;

int64_t net_send(const void *data, size_t length)
{
    return send(connection, data, length, MSG_NOSIGNAL);
}

int64_t net_receive(void *data, size_t capacity, int wait)
{
    ssize_t length = recv(connection, data, capacity, wait ? 0 : MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN) {
        return 0;
    }
    return length > 0 ? length : -1;
}

static enum tls_state current_state(void)
{
    enum tls_state state;
    check(tls_get_state(eid, &state));
    return state;
}

/* A change of state across a read or a write means that the connection was lost or renegotiated. */
static void send_message(const struct message *message)
{
    enum tls_state before = current_state();
    int64_t length;
    check(tls_write(eid, &length, message, sizeof *message));
    if (current_state() != before || length != sizeof *message) {
        errx(1, "lost the controller while sending");
    }
}

static bool receive_message(struct message *message)
{
    enum tls_state before = current_state();
    int64_t length;
    check(tls_read(eid, &length, message, sizeof *message));
    if (current_state() == before && length == sizeof *message) {
        return true;
    }
    int error;
    check(tls_get_error(eid, &error));
    if (error != TLS_WANT_READ) {
        errx(1, "lost the controller: TLS error %d", error);
    }
    return false;
}

/* Packets come in trains, each to a new address. They are flooded until its port is known. */
static void run_switch(void)
{
    for (uint32_t packet = 0; packet < ADDRESSES * TRAIN; packet++) {
        uint32_t address = packet / TRAIN;
        if (packet % TRAIN == CONTROLLER_DELAY) {
            controller_let_answer();
        }
        struct message message;
        if (!receive_message(&message)) {
            empty_polls++;
        } else if (message.address < ADDRESSES) {
            ports[message.address] = message.port;
        }
        if (packet % TRAIN == 0) {
            send_message(&(struct message){.address = address});
        }
        flooded += !ports[address];
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        errx(2, "usage: app ENCLAVE");
    }
    eid = open_enclave(argv[1]);
    static struct public_key key;
    connection = controller_start(&key);
    int error;
    check(tls_connect(eid, &error, &key));
    if (error) {
        errx(1, "the handshake failed: TLS error %d", error);
    }
    run_switch();
    check(tls_shutdown(eid));
    controller_join();
    check(sgx_destroy_enclave(eid));
    printf("flooded %u of %d packets, and found nothing to read %u times\n", flooded,
           ADDRESSES * TRAIN, empty_polls);
    return 0;
}
