#include <stdbool.h>
#include <stdlib.h>

#include "sgx_trts.h"
#include "unrepeatable_t.h"

static const uint64_t sealing_key = 0x5ea1ed;
static uint64_t expected_reply;
static bool is_trusted;
static int *file;

static uint64_t draw(void)
{
    uint64_t number = 0;
    if (sgx_read_rand((unsigned char *)&number, sizeof number) != SGX_SUCCESS) {
        abort();
    }
    return number;
}

int limit(int key)
{
    return 100 + key % 2;
}

int shake_hands(void)
{
    uint64_t nonce = draw(), reply = 0;
    ask_peer(&reply, nonce);
    is_trusted = reply == nonce + 1;
    return is_trusted ? 0 : -1;
}

int forward(int value)
{
    if (!is_trusted) {
        return -1;
    }
    send_to_peer((uint64_t)value);
    return 0;
}

void challenge(uint64_t *nonce)
{
    *nonce = draw();
    expected_reply = *nonce + 1;
}

int respond(uint64_t reply)
{
    is_trusted = reply == expected_reply;
    return is_trusted ? 0 : -1;
}

void seal(uint64_t secret, uint64_t *blob)
{
    blob[0] = draw();
    blob[1] = secret ^ blob[0] ^ sealing_key;
}

uint64_t unseal(const uint64_t *blob)
{
    return blob[1] ^ blob[0] ^ sealing_key;
}

int open_file(int way)
{
    if (way == 0) {
        map_as_result(&file);
    } else if (way == 1) {
        map_as_output(&file);
    } else {
        uint64_t address = 0;
        map_as_number(&address);
        file = (int *)address;
    }
    return file ? 0 : -1;
}

int write_file(int value)
{
    *file += value;
    return *file;
}

void open_stream(void)
{
    void *stream = NULL;
    stream_new(&stream);
    stream_flush(stream);
}

void log_nonce(void)
{
    send_to_peer(draw());
}

void retry_at_random(void)
{
    for (uint64_t tries = 1 + draw() % 1000; tries > 0; tries--) {
        send_to_peer(0);
    }
}

void wait_for_peer(void)
{
    uint64_t nonce = draw(), reply = 0;
    while (reply != nonce + 1) {
        ask_peer(&reply, nonce);
    }
}
