/* Repeats the steps with which the fuzzer once made the enclave post a word of its own stack. It
 * includes that target, in order to look into the host's memory. */
#include <stdio.h>

#include "hostile_mailbox.c" // NOLINT(bugprone-suspicious-include)

/* Only the ninth graph that ends its thread lies on the stack. */
enum { N_GRAPHS = 9, SEND_REQUEST = 3, AS_GRAPH = 2 };

static void leave_secret_on_stack(void)
{
    volatile uint8_t secret[1 << 16];
    for (size_t i = 0; i < sizeof secret; i++) {
        secret[i] = 0xee;
    }
}

int main(void)
{
    uint8_t steps[N_GRAPHS][STEP_BYTES] = {{0}};
    for (size_t i = 0; i < N_GRAPHS; i++) {
        memcpy(steps[i], (uint8_t[]){SEND_REQUEST, AS_GRAPH, ENDS_THREAD}, 3);
    }
    LLVMFuzzerTestOneInput((const uint8_t *)steps, sizeof steps);
    leave_secret_on_stack();
    __wrap_sgx_ocall(0, host->arguments);
    const struct post_head *post = (const struct post_head *)host->queue.words;
    printf("is_posted %d\nposition %lu\n", host->queue.tail > 0, post->position);
    return 0;
}
