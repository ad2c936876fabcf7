/* Hot OCalls. The enclave is linked with --wrap=sgx_ocall, so every generated proxy comes here,
 * with its struct and buffers already outside. */
#include "../common/channel.h"
#include "trusted.h"

sgx_status_t __real_sgx_ocall(unsigned id, void *ms);
sgx_status_t __wrap_sgx_ocall(unsigned id, void *ms);

static uint64_t chosen[HOTCALL_MAX_OCALLS / 64];

/* Only the holder of `busy` touches the channel, so once it is taken away the host may free it. */
static struct __attribute__((aligned(64))) {
    bool busy;
    struct hotcall_channel *channel;
} sender;

static bool try_to_hold(void)
{
    return !__atomic_load_n(&sender.busy, __ATOMIC_RELAXED) &&
           !__atomic_exchange_n(&sender.busy, true, __ATOMIC_ACQUIRE);
}

static void let_go(void)
{
    __atomic_store_n(&sender.busy, false, __ATOMIC_RELEASE);
}

static void replace_channel(struct hotcall_channel *channel)
{
    for (size_t i = 0; i < HOTCALL_MAX_OCALLS / 64; i++) {
        store(&chosen[i], 0);
    }
    sender.channel = channel;
}

sgx_status_t hotcall_choose_ocalls(uint64_t channel, uint64_t id, bool hot)
{
    if (!is_shared(channel, sizeof(struct hotcall_channel)) || id + hot > HOTCALL_MAX_OCALLS ||
        id > HOTCALL_MAX_OCALLS) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    sgx_lfence();
    while (!try_to_hold()) {
        __builtin_ia32_pause();
    }
    if (hot && channel != (uintptr_t)sender.channel) {
        replace_channel((struct hotcall_channel *)channel);
    }
    if (channel == (uintptr_t)sender.channel && id == HOTCALL_MAX_OCALLS) {
        replace_channel(NULL);
    } else if (channel == (uintptr_t)sender.channel) {
        uint64_t *word = &chosen[clamp(id, HOTCALL_MAX_OCALLS) / 64], bit = 1UL << id % 64;
        store(word, hot ? load(word) | bit : load(word) & ~bit);
    }
    let_go();
    return SGX_SUCCESS;
}

static bool is_chosen(unsigned id)
{
    return id < HOTCALL_MAX_OCALLS &&
           load(&chosen[clamp(id, HOTCALL_MAX_OCALLS) / 64]) >> id % 64 & 1;
}

static bool send(struct hotcall_channel *channel, unsigned id, void *ms, sgx_status_t *status)
{
    if (!channel_accepts(channel)) {
        store(&channel->missed, load(&channel->missed) + 1);
        return false;
    }
    store(&channel->request.words[0], (uintptr_t)ms);
    channel_post(channel, hotcall_header(HOTCALL_CALL, id));
    for (;;) {
        uint64_t header = channel_poll(channel, true, load(&channel->patience));
        if (command_of(header) == HOTCALL_DONE) {
            *status = (sgx_status_t)detail_of(header);
            return true;
        }
        if (!load(&channel->dedicated) && channel_withdraw(channel)) {
            return false;
        }
    }
}

sgx_status_t __wrap_sgx_ocall(unsigned id, void *ms)
{
    if (is_chosen(id) && try_to_hold()) {
        sgx_status_t status;
        bool sent = is_chosen(id) && send(sender.channel, id, ms, &status);
        let_go();
        if (sent) {
            return status;
        }
    }
    return __real_sgx_ocall(id, ms);
}
