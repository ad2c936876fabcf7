/* Learns which OCall comes next, and with which arguments, from the OCalls before it. A plan holds
 * no value from a run, so this starts afresh in each. predict/ocall_folding.py has the same
 * rules. */
#include "ocalls.h"

enum { QUESTION_BITS = 10, N_SLOTS = 1 << QUESTION_BITS, MAX_QUESTIONS = N_SLOTS / 2 };

/* What followed one history the last time. */
struct question {
    uint64_t history;
    uint64_t *copy; /* NULL if that OCall was not one to answer ahead */
    unsigned id;
    bool is_used;
    bool is_confirmed; /* the time before that, it was the same */
};

struct questions {
    size_t n;
    struct question slots[N_SLOTS];
};

static struct question *slot_for(struct questions *questions, uint64_t history)
{
    size_t at = history * 0x9e3779b97f4a7c15 >> (64 - QUESTION_BITS);
    while (questions->slots[at].is_used && questions->slots[at].history != history) {
        at = (at + 1) % N_SLOTS;
    }
    return &questions->slots[at];
}

/* Returns the slot for a history, and takes a new one if need be. A full table starts over. */
static struct question *claim_slot(struct engine *engine, uint64_t history)
{
    struct questions *questions = engine->questions;
    if (!slot_for(questions, history)->is_used && questions->n++ == MAX_QUESTIONS) {
        for (size_t at = 0; at < N_SLOTS; at++) {
            allocator_free(&engine->allocator, questions->slots[at].copy);
        }
        memset(questions, 0, sizeof *questions);
        questions->n = 1;
    }
    struct question *slot = slot_for(questions, history);
    slot->history = history;
    slot->is_used = true;
    return slot;
}

static bool has_same_arguments(const struct engine *engine, unsigned id, const void *one,
                               const void *other)
{
    const struct ocall *ocall = &engine->ocalls[id];
    const struct ocall_layout *layout = &engine->post_rules[id].layout;
    const unsigned char *left = one, *right = other;
    for (size_t at = 0; at < layout->struct_size; at++) {
        if (ocall->arguments[at] && left[at] != right[at]) {
            return false;
        }
    }
    for (size_t i = 0; i < layout->n_buffers; i++) {
        struct span a = buffer_of(layout, one, i), b = buffer_of(layout, other, i);
        bool is_read = a.bytes && b.bytes && !(ocall->overwritten >> i & 1);
        if (!a.bytes != !b.bytes || a.size != b.size ||
            (is_read && memcmp(a.bytes, b.bytes, a.size) != 0)) {
            return false;
        }
    }
    return true;
}

static void forget(struct engine *engine, struct question *slot)
{
    allocator_free(&engine->allocator, slot->copy);
    slot->copy = NULL;
    slot->is_confirmed = false;
}

static void remember(struct host_mailbox *mailbox, unsigned id, const void *ms, size_t n_words)
{
    struct engine *engine = mailbox->transition->engine;
    struct question *slot = claim_slot(engine, mailbox->history);
    if (slot->copy && slot->id == id && has_same_arguments(engine, id, slot->copy, ms)) {
        slot->is_confirmed = true;
        return;
    }
    forget(engine, slot);
    slot->id = id;
    if ((slot->copy = allocator_alloc(&engine->allocator, n_words * sizeof *slot->copy))) {
        copy_ocall(&engine->post_rules[id].layout, ms, slot->copy, n_words);
    }
}

void questions_learn(struct host_mailbox *mailbox, unsigned id, const void *ms)
{
    struct engine *engine = mailbox->transition->engine;
    if (!engine->questions &&
        !(engine->questions = allocator_alloc(&engine->allocator, sizeof *engine->questions))) {
        return;
    }
    bool is_answered = ms && engine->ocalls[id].is_answered;
    size_t n_words = is_answered ? ocall_words(&engine->post_rules[id].layout, ms) : SIZE_MAX;
    if (n_words <= MAX_QUESTION_WORDS) {
        remember(mailbox, id, ms, n_words);
    } else {
        forget(engine, slot_for(engine->questions, mailbox->history));
    }
    mailbox->history = history_after(mailbox->history, id);
}

int questions_predict(const struct engine *engine, uint64_t history, const void **ms)
{
    const struct question *slot = engine->questions ? slot_for(engine->questions, history) : NULL;
    if (!slot || !slot->is_confirmed) {
        return -1;
    }
    *ms = slot->copy;
    return (int)slot->id;
}
