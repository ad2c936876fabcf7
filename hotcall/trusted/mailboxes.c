/* Attaches a request's mailbox to the thread that answers it, so that the thread's OCalls find it.
 * This needs no thread-local storage, which the SDK's simulation cannot keep apart from the
 * host's. */
#include "sgx_thread.h"
#include "trusted.h"

enum { ATTACHMENT_BITS = 7, N_ATTACHMENTS = 1 << ATTACHMENT_BITS, PROBES = 4 };

/* A hash table by thread. A thread that finds no place makes ordinary OCalls. */
static struct attachment attachments[N_ATTACHMENTS];
static bool has_attached; /* spares the search to an enclave that never gets a mailbox */

static struct attachment *place_of(uint64_t thread, unsigned probe)
{
    uint64_t hash = thread * 0x9e3779b97f4a7c15 >> (64 - ATTACHMENT_BITS);
    return &attachments[(hash + probe) % N_ATTACHMENTS];
}

struct attachment *hotcall_attachment(void)
{
    if (!__atomic_load_n(&has_attached, __ATOMIC_RELAXED)) {
        return NULL;
    }
    uint64_t thread = sgx_thread_self();
    for (unsigned probe = 0; thread && probe < PROBES; probe++) {
        if (load(&place_of(thread, probe)->thread) == thread) {
            return place_of(thread, probe);
        }
    }
    return NULL;
}

/* A thread still has a place if its last request ended by pthread_exit. */
static struct attachment *take_place(void)
{
    struct attachment *place = hotcall_attachment();
    uint64_t thread = sgx_thread_self();
    for (unsigned probe = 0; !place && probe < PROBES; probe++) {
        uint64_t nobody = 0;
        if (__atomic_compare_exchange_n(&place_of(thread, probe)->thread, &nobody, thread, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            place = place_of(thread, probe);
        }
    }
    return place;
}

struct attachment *hotcall_attach(uint64_t address)
{
    if (!is_shared(address, sizeof(struct mailbox))) {
        return NULL;
    }
    sgx_lfence();
    struct mailbox *mailbox = (struct mailbox *)address;
    uint64_t queue = load(&mailbox->queue), rules = load(&mailbox->rules);
    uint64_t n_rules = load(&mailbox->n_rules);
    if (!is_shared(queue, sizeof(struct post_queue)) || !n_rules || n_rules > HOTCALL_MAX_OCALLS ||
        rules % 8 || !is_readable(rules, n_rules * sizeof(struct post_rule))) {
        return NULL;
    }
    struct attachment *place = take_place();
    if (!place) {
        return NULL;
    }
    place->mailbox = mailbox;
    place->queue = (struct post_queue *)queue;
    place->rules = (const struct post_rule *)rules;
    place->n_rules = n_rules;
    place->position = 0;
    if (!__atomic_load_n(&has_attached, __ATOMIC_RELAXED)) {
        __atomic_store_n(&has_attached, true, __ATOMIC_RELAXED);
    }
    store(&mailbox->is_attached, 1);
    return place;
}

void hotcall_detach(struct attachment *attachment)
{
    store(&attachment->mailbox->is_attached, 0);
    __atomic_store_n(&attachment->thread, 0, __ATOMIC_RELEASE);
}
