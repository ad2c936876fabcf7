/* Runs the OCalls that the enclave has posted, in the order of the queue, one thread at a time.
 * Each runs with the errno of the thread that posted it. That thread's transition is still under
 * way, since it drains the queue before it ends. */
#include "ocalls.h"

enum { CLOSE_ATTEMPTS = 1000 };

/* Returns the errno with which a later OCall fails for a chained one. An enclave would answer EINTR
 * or EAGAIN by making that later OCall again, and so lose the chained one. */
static int errno_to_pass_on(int host_errno, int64_t result)
{
    bool invites_retry = host_errno == EINTR || host_errno == EAGAIN;
    return result >= 0 || !host_errno || invites_retry ? EIO : host_errno;
}

/* Runs a chained OCall, unless an earlier one has failed, and notes if its result is not the one
 * that the enclave was given. */
static void run_chained(struct host_mailbox *mailbox, unsigned id, void *ms)
{
    struct transition *transition = mailbox->transition;
    struct engine *engine = transition->engine;
    const struct post_rule *rule = &engine->post_rules[id];
    if (mailbox->failed_errno) {
        return;
    }
    uint64_t told =
        narrow(field_of(rule, ms, rule->source, rule->constant), (uint16_t)rule->result);
    sgx_status_t status = ocalls_run(engine, id, ms, &transition->host_errno);
    int64_t result = (int64_t)field_of(rule, ms, rule->result, 0);
    count(engine, &tally_of(engine, engine->ocalls[id].owner)->checked);
    if (status == SGX_SUCCESS && (uint64_t)result == told) {
        return;
    }
    mailbox->failed_id = id;
    mailbox->failed_errno = errno_to_pass_on(transition->host_errno, result);
    if (result >= 0) { /* the OCall did not fail, so the prediction was wrong */
        lock(&engine->lock);
        ocall_fail(engine, FAILURE_CHAINED_RESULT, id, result);
        unlock(&engine->lock);
    }
}

void posts_pass_failure(struct host_mailbox *mailbox, unsigned id, void *ms)
{
    struct transition *transition = mailbox->transition;
    const struct post_rule *rule = &transition->engine->post_rules[id];
    memset(ms, 0xff, size_of_type((uint16_t)rule->result));
    if (rule->errno_field) {
        memcpy((char *)ms + (rule->errno_field >> FIELD_SHIFT), &mailbox->failed_errno,
               sizeof(int));
    }
    transition->host_errno = mailbox->failed_errno;
    mailbox->failed_errno = 0;
}

static void run_post(struct engine *engine, struct post_head *post)
{
    struct host_mailbox *mailbox = address_in(post->mailbox);
    unsigned id = (unsigned)post->id;
    const struct post_rule *rule = &engine->post_rules[id];
    void *ms = rule->layout.struct_size ? post + 1 : NULL;
    if (engine->has_answers && mailbox->is_direct) {
        lock(&engine->lock);
        answers_settle(mailbox);
        questions_learn(mailbox, id, NULL);
        unlock(&engine->lock);
    }
    COUNT_TOTAL(engine, posted_ocalls);
    count(engine, &tally_of(engine, engine->ocalls[id].owner)->applied);
    if (held_note_ocall(mailbox->transition, id, ms, post->position)) {
        return;
    }
    if (engine->ocalls[id].is_chained) {
        run_chained(mailbox, id, ms);
    } else {
        ocalls_run(engine, id, ms, &mailbox->transition->host_errno);
    }
}

void posts_run_until(struct engine *engine, uint64_t end)
{
    struct post_queue *queue = engine->posts;
    if (!lock(&engine->draining)) {
        return; /* a posted OCall, or a signal handler that interrupted one, has led here */
    }
    int saved = errno;
    this_thread.n_stray_ocalls++;
    for (uint64_t head = load(&queue->head); head < end;) {
        struct post_head *post = (struct post_head *)&queue->words[head % POST_QUEUE_WORDS];
        size_t n_words = post->n_words;
        run_post(engine, post);
        explicit_bzero(post, n_words * sizeof *queue->words);
        head += n_words;
        __atomic_store_n(&queue->head, head, __ATOMIC_RELEASE);
    }
    this_thread.n_stray_ocalls--;
    errno = saved;
    unlock(&engine->draining);
}

/* The wait for a post that is being written is bounded, since its thread may be the one that a
 * signal has interrupted. */
void posts_close(const struct engine *engine)
{
    uint64_t *state = &engine->posts->lock;
    __atomic_fetch_and(state, ~(uint64_t)QUEUE_OPEN, __ATOMIC_ACQ_REL);
    for (unsigned attempt = 0, times = 0;
         attempt < CLOSE_ATTEMPTS && __atomic_load_n(state, __ATOMIC_ACQUIRE) == QUEUE_TAKEN;
         attempt++) {
        hotcall_pause(&times);
    }
}

void posts_wipe(const struct engine *engine)
{
    if (engine->has_posts && engine->posts) {
        explicit_bzero(engine->posts->words, sizeof engine->posts->words);
    }
}

void posts_forget_in_child(struct engine *engine)
{
    if (engine->posts && engine->draining.holder != host_thread()) {
        engine->draining.holder = NULL;
        engine->posts->head = engine->posts->tail;
        engine->posts->lock = 0;
    }
    engine->n_mailboxes = 0;
    for (const struct transition *own = engine->transitions; own; own = own->next) {
        engine->n_mailboxes += own->mailbox ? 1 : 0;
    }
}
