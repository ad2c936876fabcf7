/* Posts an OCall: copies it to the queue, where the host runs it later, and returns at once. It
 * copies only what the proxy has already put outside, and gives the proxy only what a host could
 * have answered. */
#include "../common/capture.h"
#include "trusted.h"

enum { LOCK_ATTEMPTS = 64 };

/* Returns false if the queue is closed or stays taken. An ordinary OCall is then always right. */
static bool lock_queue(struct post_queue *queue)
{
    for (unsigned attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        uint64_t state = QUEUE_OPEN;
        if (__atomic_compare_exchange_n(&queue->lock, &state, QUEUE_OPEN | QUEUE_TAKEN, false,
                                        __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            return true;
        }
        if (!(state & QUEUE_OPEN)) {
            break;
        }
        __builtin_ia32_pause();
    }
    return false;
}

static void unlock_queue(struct post_queue *queue)
{
    __atomic_fetch_and(&queue->lock, ~(uint64_t)QUEUE_TAKEN, __ATOMIC_RELEASE);
}

static bool append(const struct attachment *attachment, const struct post_rule *rule, unsigned id,
                   uint64_t ms, uint64_t struct_size)
{
    struct post_queue *queue = attachment->queue;
    uint64_t tail = load(&queue->tail);
    uint64_t room = POST_QUEUE_WORDS - (tail - __atomic_load_n(&queue->head, __ATOMIC_ACQUIRE));
    room = room < MAX_POST_WORDS ? room & -2 : MAX_POST_WORDS;
    if (room < POST_HEAD_WORDS) {
        return false;
    }
    uint64_t *words = &queue->words[tail % POST_QUEUE_WORDS];
    uint64_t used = capture(&rule->layout, struct_size, ms, words + POST_HEAD_WORDS,
                            room - POST_HEAD_WORDS, is_readable);
    if (used == NOT_CAPTURED) {
        return false;
    }
    struct post_head *head = (struct post_head *)words;
    store(&head->n_words, POST_HEAD_WORDS + used);
    store(&head->id, id);
    store(&head->mailbox, (uintptr_t)attachment->mailbox);
    store(&head->position, attachment->position);
    __atomic_store_n(&queue->tail, tail + POST_HEAD_WORDS + used, __ATOMIC_RELEASE);
    return true;
}

static void set_field(uint64_t ms, uint64_t struct_size, uint64_t field, uint64_t value)
{
    if (field) {
        write_private(field_address(ms, struct_size, field), narrow(UINT64_MAX, field & 15), value);
    }
}

/* Returns whether this call of a chained OCall has an expected result, and sets `*result` to it. An
 * argument below 0 is none, since the enclave would take it for a failure that has no errno. */
static bool has_expected_result(const struct post_rule *rule, uint64_t ms, uint64_t struct_size,
                                uint64_t *result)
{
    uint64_t wanted = load(&rule->guard_value), source = load(&rule->source);
    if (struct_size > MAX_OCALL_STRUCT || !is_readable(ms, struct_size + OVERHANG) ||
        field_value(ms, struct_size, load(&rule->guard), wanted) != wanted) {
        return false;
    }
    *result = field_value(ms, struct_size, source, load(&rule->constant));
    return !source || (int64_t)*result >= 0;
}

bool hotcall_post(const struct attachment *attachment, unsigned id, uint64_t ms)
{
    const struct mailbox *mailbox = attachment->mailbox;
    const struct post_rule *rule = &attachment->rules[clamp(id, attachment->n_rules)];
    uint64_t needs = load(&rule->needs) & load(&mailbox->permissions);
    if (id >= attachment->n_rules || !needs) {
        return false;
    }
    uint64_t size = load(&rule->layout.struct_size), result = 0;
    bool is_chained = needs & MAY_CHAIN;
    if ((is_chained && !has_expected_result(rule, ms, size, &result)) ||
        !lock_queue(attachment->queue)) {
        return false;
    }
    bool is_posted = append(attachment, rule, id, ms, size);
    unlock_queue(attachment->queue);
    if (is_posted && is_chained) {
        set_field(ms, size, load(&rule->result), result);
        set_field(ms, size, load(&rule->errno_field), load(&mailbox->host_errno));
    }
    return is_posted;
}
