#include "ring_t.h"
#include "sgx_trts.h"

static void forward_batch(struct ring *rx, struct ring *tx)
{
    for (;;) {
        const struct frame *front = ring_front(rx);
        struct frame *back = ring_back(tx);
        if (!front || !back) {
            return;
        }
        /* The host could change a frame in the ring after it is checked, and must not see one
         * before it is encrypted: so work on copies. */
        struct frame in = *front, out = {.seconds = in.seconds, .microseconds = in.microseconds};
        out.length = forward_frame(in.bytes, in.length, out.bytes, sizeof out.bytes);
        *back = out;
        rx->popped++;
        tx->pushed++;
    }
}

void ring_run(const uint8_t *key, struct ring *rx, struct ring *tx)
{
    if (!rx || !tx || !sgx_is_outside_enclave(rx, sizeof *rx) ||
        !sgx_is_outside_enclave(tx, sizeof *tx)) {
        return;
    }
    forward_set_key(key);
    while (ring_exchange() == SGX_SUCCESS && ring_front(rx)) {
        forward_batch(rx, tx);
    }
}
