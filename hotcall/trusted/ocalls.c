/* Sends each OCall on its way: it takes an answer that was given ahead, is posted, goes to the
 * worker, or leaves the enclave. The enclave is linked with --wrap=sgx_ocall, so every generated
 * proxy calls __wrap_sgx_ocall(). By then the proxy has put its struct and buffers outside. */
#include "../common/channel.h"
#include "trusted.h"

sgx_status_t __real_sgx_ocall(unsigned id, void *ms);
sgx_status_t __wrap_sgx_ocall(unsigned id, void *ms);

/* Intel's SDK has this function. On the embedded simulator, a crash ends the process. */
// NOLINTNEXTLINE(readability-redundant-declaration): the simulator's headers lack it
int sgx_is_enclave_crashed(void);
#pragma weak sgx_is_enclave_crashed

/* Has one bit for each OCall id, which is set if the OCall is hot. */
static uint64_t chosen[HOTCALL_MAX_OCALLS / 64];

/* `busy` is a lock, and only its holder touches the channel. So once the pointer has been cleared
 * under that lock, the host may free the channel. */
static struct __attribute__((aligned(64))) {
    bool busy;
    struct hotcall_channel *channel;
} sender;

/* These are read without the lock. */
static uint64_t needs_mailbox;
static uint64_t lock_patience; /* how often a thread tries for the lock, for about one crossing */
enum { SHARE_OF_PATIENCE = 8 };

static bool try_lock_sender(void)
{
    return !__atomic_load_n(&sender.busy, __ATOMIC_RELAXED) &&
           !__atomic_exchange_n(&sender.busy, true, __ATOMIC_ACQUIRE);
}

/* The worker takes the threads' OCalls in turn. Most are short, so it pays to wait a little. */
static bool await_sender(void)
{
    for (uint64_t attempts = load(&lock_patience); !try_lock_sender(); attempts--) {
        if (!attempts) {
            return false;
        }
        __builtin_ia32_pause();
    }
    return true;
}

static void unlock_sender(void)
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

sgx_status_t hotcall_choose_ocalls(uint64_t channel, uint64_t id, uint64_t choice)
{
    bool hot = choice != HOTCALL_NOT_HOT;
    /* The id HOTCALL_MAX_OCALLS stands for all OCalls, which can only be turned off together. */
    bool is_valid_id = id < HOTCALL_MAX_OCALLS || (id == HOTCALL_MAX_OCALLS && !hot);
    if (!is_shared(channel, sizeof(struct hotcall_channel)) || !is_valid_id) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    sgx_lfence();
    while (!try_lock_sender()) {
        __builtin_ia32_pause();
    }
    if (hot && channel != (uintptr_t)sender.channel) {
        replace_channel((struct hotcall_channel *)channel);
        store(&needs_mailbox, choice == HOTCALL_HOT_BY_MAILBOX);
        store(&lock_patience, load(&sender.channel->patience) / SHARE_OF_PATIENCE);
    }
    if (channel == (uintptr_t)sender.channel && id == HOTCALL_MAX_OCALLS) {
        replace_channel(NULL);
    } else if (channel == (uintptr_t)sender.channel) {
        uint64_t *word = &chosen[clamp(id, HOTCALL_MAX_OCALLS) / 64], bit = 1UL << id % 64;
        store(word, hot ? load(word) | bit : load(word) & ~bit);
    }
    unlock_sender();
    return SGX_SUCCESS;
}

static bool is_chosen(unsigned id)
{
    return id < HOTCALL_MAX_OCALLS &&
           load(&chosen[clamp(id, HOTCALL_MAX_OCALLS) / 64]) >> id % 64 & 1;
}

/* Has the worker run an OCall, and sets `*status`. Returns false if the channel is closed or the
 * request was withdrawn; the caller must then make an ordinary OCall. */
static bool send(struct hotcall_channel *channel, unsigned id, void *ms,
                 const struct mailbox *mailbox, sgx_status_t *status)
{
    if (!channel_accepts(channel)) {
        store(&channel->missed, load(&channel->missed) + 1);
        return false;
    }
    store(&channel->request.words[0], (uintptr_t)ms);
    store(&channel->request.words[1], (uintptr_t)mailbox);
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

static bool may_go_hot(const struct attachment *attachment, unsigned id)
{
    if (!load(&needs_mailbox)) {
        return true;
    }
    return attachment && id < attachment->n_rules &&
           load(&attachment->rules[clamp(id, attachment->n_rules)].hot_needs) &
               load(&attachment->mailbox->permissions);
}

sgx_status_t __wrap_sgx_ocall(unsigned id, void *ms)
{
    /* Once another thread has crashed the enclave, the SDK lets no OCall return into it. */
    if (sgx_is_enclave_crashed && sgx_is_enclave_crashed()) {
        return __real_sgx_ocall(id, ms);
    }
    const struct attachment *attachment = hotcall_attachment();
    if (attachment && (hotcall_take_answer(attachment, id, (uintptr_t)ms) ||
                       hotcall_post(attachment, id, (uintptr_t)ms))) {
        return SGX_SUCCESS;
    }
    if (is_chosen(id) && may_go_hot(attachment, id) && await_sender()) {
        const struct mailbox *mailbox = attachment ? attachment->mailbox : NULL;
        sgx_status_t status;
        bool sent = is_chosen(id) && send(sender.channel, id, ms, mailbox, &status);
        unlock_sender();
        if (sent) {
            return status;
        }
    }
    return __real_sgx_ocall(id, ms);
}
