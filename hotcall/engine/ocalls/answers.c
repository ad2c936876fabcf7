/* Runs the effect-free OCalls that are expected next, and writes their answers into a mailbox.
 *
 * An enclave often passes a buffer that it never set, as for stat(), so the bytes in it differ from
 * call to call. If the host's function does not read them, the answer must fit whatever they are,
 * and keep those that the function does not write. So such a buffer is filled with a pattern. If
 * any byte of the pattern survives, the OCall runs again on another pattern, which tells a byte
 * that was left alone from one that was given that very value. */
#include "../../common/answers.h"

#include "ocalls.h"

enum { FIRST_FILL = 0xa5, SECOND_FILL = 0x5a };

/* One OCall that is being answered. */
struct answering {
    struct host_mailbox *mailbox;
    struct engine *engine;
    unsigned id;
    const struct ocall *ocall;
    const struct post_rule *rule;
    int host_errno;
    bool ran_twice;
};

static void add_word(struct host_mailbox *mailbox, uint64_t word)
{
    store(&mailbox->shared.answers[mailbox->n_answer_words++], word);
}

/* Adds a piece with the bytes of `span`. `mask` has a byte for each of them, or is NULL for all. */
static void add_piece(struct host_mailbox *mailbox, uint64_t pointer, struct span span,
                      const unsigned char *mask)
{
    add_word(mailbox, pointer);
    add_word(mailbox, span.size);
    for (size_t at = 0; at < span.size; at += 8) {
        unsigned size = chunk_size(span.size, at);
        add_word(mailbox,
                 mask ? read_element((uintptr_t)mask + at, size) : narrow(UINT64_MAX, size));
        add_word(mailbox, read_element((uintptr_t)span.bytes + at, size));
    }
}

/* Adds the pieces that an OCall must equal, and returns their number. A piece of a buffer also says
 * that its pointer is not null, so an overwritten buffer has an empty one. */
static uint64_t add_checks(const struct answering *answering)
{
    struct host_mailbox *mailbox = answering->mailbox;
    const struct ocall_layout *layout = &answering->rule->layout;
    unsigned char mask[MAX_OCALL_STRUCT];
    memcpy(mask, answering->ocall->arguments, layout->struct_size);
    for (size_t i = 0; i < layout->n_buffers; i++) {
        if (!buffer_of(layout, mailbox->question, i).bytes) {
            memset(mask + layout->buffers[i].offset, 0xff, sizeof(void *));
        }
    }
    add_piece(mailbox, 0, (struct span){(unsigned char *)mailbox->question, layout->struct_size},
              mask);
    uint64_t n = 1;
    for (size_t i = 0; i < layout->n_buffers; i++) {
        struct span buffer = buffer_of(layout, mailbox->question, i);
        if (buffer.bytes) {
            buffer.size = answering->ocall->overwritten >> i & 1 ? 0 : buffer.size;
            add_piece(mailbox, 1 + layout->buffers[i].offset, buffer, NULL);
            n++;
        }
    }
    return n;
}

/* Adds the pieces that hold the result, the errno and the outputs, and returns their number. */
static uint64_t add_writes(const struct answering *answering)
{
    struct host_mailbox *mailbox = answering->mailbox;
    const struct post_rule *rule = answering->rule;
    const struct ocall_layout *layout = &rule->layout;
    unsigned char mask[MAX_OCALL_STRUCT] = {0};
    memset(mask, 0xff, size_of_type((uint16_t)rule->result));
    memset(mask + (rule->errno_field >> FIELD_SHIFT), 0xff, rule->errno_field ? sizeof(int) : 0);
    add_piece(mailbox, 0, (struct span){(unsigned char *)mailbox->first, layout->struct_size},
              mask);
    uint64_t n = 1;
    EACH_BIT (i, answering->ocall->outputs) {
        /* The size is the question's, since the function may have shortened a string. */
        struct span asked = buffer_of(layout, mailbox->question, i);
        if (asked.bytes) {
            size_t at = (size_t)(asked.bytes - (unsigned char *)mailbox->question);
            bool has_mask = answering->ran_twice && answering->ocall->overwritten >> i & 1;
            add_piece(mailbox, 1 + layout->buffers[i].offset,
                      (struct span){(unsigned char *)mailbox->first + at, asked.size},
                      has_mask ? (unsigned char *)mailbox->second + at : NULL);
            n++;
        }
    }
    return n;
}

/* Runs a copy of the question in `copy`, with `fill` in its overwritten buffers. */
static bool run_filled(const struct answering *answering, uint64_t *copy, int fill, int *host_errno)
{
    const struct ocall_layout *layout = &answering->rule->layout;
    copy_ocall(layout, answering->mailbox->question, copy, MAX_QUESTION_WORDS);
    EACH_BIT (i, answering->ocall->overwritten) {
        struct span buffer = buffer_of(layout, copy, i);
        if (buffer.bytes) {
            memset(buffer.bytes, fill, buffer.size);
        }
    }
    return ocalls_run(answering->engine, answering->id, copy, host_errno) == SGX_SUCCESS;
}

static bool has_surviving_fill(const struct answering *answering)
{
    EACH_BIT (i, answering->ocall->overwritten) {
        struct span buffer = buffer_of(&answering->rule->layout, answering->mailbox->first, i);
        if (buffer.bytes && memchr(buffer.bytes, FIRST_FILL, buffer.size)) {
            return true;
        }
    }
    return false;
}

/* Turns each overwritten buffer of the second run into a mask of the bytes that were written.
 * Returns false if the two runs disagree, as when a file changed between them. */
static bool make_masks(const struct answering *answering)
{
    const struct post_rule *rule = answering->rule;
    struct host_mailbox *mailbox = answering->mailbox;
    bool agree = !memcmp(mailbox->first, mailbox->second, size_of_type((uint16_t)rule->result));
    EACH_BIT (i, answering->ocall->overwritten) {
        struct span first = buffer_of(&rule->layout, mailbox->first, i);
        struct span second = buffer_of(&rule->layout, mailbox->second, i);
        for (size_t at = 0; first.bytes && second.bytes && at < first.size; at++) {
            bool is_written = first.bytes[at] == second.bytes[at];
            agree &=
                is_written || (first.bytes[at] == FIRST_FILL && second.bytes[at] == SECOND_FILL);
            second.bytes[at] = is_written ? 0xff : 0;
        }
    }
    return agree;
}

/* Runs the OCall in the mailbox's `question`, without the lock. Returns true if it answered. */
static bool run_question(struct answering *answering)
{
    struct host_mailbox *mailbox = answering->mailbox;
    int second_errno = answering->host_errno;
    if (!run_filled(answering, mailbox->first, FIRST_FILL, &answering->host_errno)) {
        return false;
    }
    answering->ran_twice = has_surviving_fill(answering);
    return !answering->ran_twice ||
           (run_filled(answering, mailbox->second, SECOND_FILL, &second_errno) &&
            make_masks(answering));
}

static void add_answer(const struct answering *answering)
{
    struct host_mailbox *mailbox = answering->mailbox;
    struct answer_head *head =
        (struct answer_head *)&mailbox->shared.answers[mailbox->n_answer_words];
    mailbox->n_answer_words += sizeof *head / sizeof(uint64_t);
    store(&head->id, answering->id);
    store(&head->host_errno, (uint64_t)answering->host_errno);
    store(&head->n_checks, add_checks(answering));
    store(&head->n_writes, add_writes(answering));
    mailbox->given[mailbox->n_given++] =
        (struct given_answer){answering->id, answering->host_errno};
}

/* Answers the OCall of which `n_words` lie in the mailbox's `question`. */
static bool answer(struct answering *answering, size_t n_words)
{
    struct host_mailbox *mailbox = answering->mailbox;
    unlock(&answering->engine->lock);
    this_thread.n_stray_ocalls++;
    this_thread.answer_number = mailbox->n_given + 1;
    bool has_answer = run_question(answering);
    this_thread.answer_number = 0;
    this_thread.n_stray_ocalls--;
    if (has_answer) {
        add_answer(answering);
    }
    explicit_bzero(mailbox->question, n_words * sizeof(uint64_t));
    explicit_bzero(mailbox->first, n_words * sizeof(uint64_t));
    explicit_bzero(mailbox->second, n_words * sizeof(uint64_t));
    lock(&answering->engine->lock);
    return has_answer;
}

void answers_give(struct host_mailbox *mailbox, bool is_alone)
{
    struct engine *engine = mailbox->transition->engine;
    struct mailbox *shared = &mailbox->shared;
    /* Both are read before any OCall runs, so that whatever happens meanwhile makes them stale. */
    store(&shared->epoch, __atomic_load_n(&engine->posts->epoch, __ATOMIC_SEQ_CST));
    store(&shared->tail, posts_end(engine));
    if (!posts_have_run(engine, load(&shared->tail))) {
        return;
    }
    uint64_t history = mailbox->history;
    int host_errno = mailbox->transition->host_errno;
    size_t room = MAX_QUESTION_WORDS, most = engine->audit.verify ? 1 : MAX_ANSWERS;
    const void *ms;
    for (int id; mailbox->n_given < most && (id = questions_predict(engine, history, &ms)) >= 0;) {
        struct answering answering = {
            mailbox,    engine, (unsigned)id, &engine->ocalls[id], &engine->post_rules[id],
            host_errno, false,
        };
        if (!is_on(engine, answering.ocall->owner) ||
            (answering.ocall->is_answered_only_alone && !is_alone) ||
            ocall_words(&answering.rule->layout, ms) > room) {
            break;
        }
        size_t n_words = copy_ocall(&answering.rule->layout, ms, mailbox->question, room);
        if (!answer(&answering, n_words)) {
            break;
        }
        room -= n_words;
        history = history_after(history, answering.id);
        host_errno = answering.host_errno;
    }
    store(&shared->n_answers, engine->audit.verify ? 0 : mailbox->n_given);
}

void answers_settle(struct host_mailbox *mailbox)
{
    if (!mailbox->n_given) {
        return;
    }
    struct transition *transition = mailbox->transition;
    struct engine *engine = transition->engine;
    struct mailbox *shared = &mailbox->shared;
    store(&shared->n_answers, 0);
    for (size_t i = 0; i < load(&shared->n_taken); i++) {
        const struct given_answer *given = &mailbox->given[i];
        mailbox->history = history_after(mailbox->history, given->id);
        transition->host_errno = given->host_errno;
        transition->made_ocall = true;
        COUNT_TOTAL(engine, answered_ocalls);
        count(engine, &tally_of(engine, engine->ocalls[given->id].owner)->applied);
    }
    store(&shared->n_taken, 0);
    store(&shared->next, 0);
    explicit_bzero(shared->answers, mailbox->n_answer_words * sizeof *shared->answers);
    mailbox->n_given = mailbox->n_answer_words = 0;
}

uint64_t answers_find(const struct host_mailbox *mailbox, unsigned id, const void *ms)
{
    const struct engine *engine = mailbox->transition->engine;
    if (!mailbox->n_given || posts_end(engine) != load(&mailbox->shared.tail) ||
        load(&engine->posts->epoch) != load(&mailbox->shared.epoch)) {
        return 0;
    }
    struct answer_reader reader = {&mailbox->shared, 0};
    struct answer_head head = read_answer_head(&reader);
    bool fits = head.id == id &&
                apply_pieces(&reader, head.n_checks, (uintptr_t)ms, COMPARE_PIECES, is_not_null);
    return fits ? reader.at : 0;
}

void answers_compare(struct host_mailbox *mailbox, uint64_t outputs, unsigned id, const void *ms)
{
    struct engine *engine = mailbox->transition->engine;
    struct answer_reader reader = {&mailbox->shared, 0};
    struct answer_head head = read_answer_head(&reader);
    reader.at = outputs;
    count(engine, &tally_of(engine, engine->ocalls[id].owner)->checked);
    if (!apply_pieces(&reader, head.n_writes, (uintptr_t)ms, COMPARE_PIECES, is_not_null)) {
        ocall_fail(engine, FAILURE_WRONG_ANSWER, id, 0);
    }
    answers_settle(mailbox);
}
