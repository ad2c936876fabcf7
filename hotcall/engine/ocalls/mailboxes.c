/* Gives each transition a mailbox, and keeps it right at each of the transition's exits. Whenever a
 * thread leaves the enclave, all OCalls that any thread has posted run first. So the host's
 * functions run in an order that they could have had without the engine. */
#include "../../untrusted/undumped.h"
#include "ocalls.h"

bool mailboxes_prepare(struct engine *engine)
{
    bool has_any = false;
    for (size_t id = 0; engine->runtime && id < engine->n_ocalls; id++) {
        engine->has_posts |= engine->post_rules[id].needs != 0;
        engine->has_answers |= engine->ocalls[id].is_answered;
        has_any |= engine->ocall_flags[id] & OCALL_HOT;
    }
    engine->has_mailboxes = has_any || engine->has_posts || engine->has_answers;
    if (engine->has_mailboxes && !engine->posts) {
        engine->posts = map_undumped(sizeof *engine->posts);
    }
    return engine->posts || !engine->has_mailboxes;
}

/* Says what the enclave may do until its next exit. Posting needs the watchdog. A forked process
 * could not run this one's posts, nor tell it that its answers are stale. */
static void renew(struct host_mailbox *mailbox)
{
    const struct transition *transition = mailbox->transition;
    struct engine *engine = transition->engine;
    if (engine->is_shared || engine->is_retired) {
        return;
    }
    bool is_alone = process_is_alone(engine);
    uint64_t permissions = MAY_GO_HOT | (is_alone ? MAY_GO_HOT_ALONE : 0);
    if (engine->has_posts && watchdog_expect_posts(engine)) {
        crashes_prepare_thread();
        crashes_open_queue(engine);
        permissions |= MAY_POST | (is_alone ? MAY_POST_ALONE : 0);
        permissions |= mailbox->is_direct ? MAY_CHAIN : 0;
    }
    if (engine->has_answers && mailbox->is_direct && !mailbox->failed_errno) {
        answers_give(mailbox, is_alone);
    }
    store(&mailbox->shared.host_errno, (uint64_t)transition->host_errno);
    store(&mailbox->shared.permissions, permissions);
}

void mailbox_begin(struct transition *transition, const struct ecall *direct)
{
    struct engine *engine = transition->engine;
    struct host_mailbox *mailbox = engine->spare_mailboxes;
    if (mailbox) {
        engine->spare_mailboxes = mailbox->next;
    } else if (!(mailbox = map_undumped(sizeof *mailbox))) {
        return;
    }
    mailbox->shared.queue = (uintptr_t)engine->posts;
    mailbox->shared.rules = (uintptr_t)engine->post_rules;
    mailbox->shared.n_rules =
        engine->n_ocalls < HOTCALL_MAX_OCALLS ? engine->n_ocalls : HOTCALL_MAX_OCALLS;
    mailbox->transition = transition;
    mailbox->is_direct = direct;
    mailbox->history = direct ? history_before(direct) : 0;
    mailbox->failed_errno = 0;
    transition->mailbox = mailbox;
    engine->n_mailboxes++;
    renew(mailbox);
}

sgx_status_t mailbox_end(struct transition *transition, sgx_status_t status)
{
    struct engine *engine = transition->engine;
    if (!posts_have_run(engine, posts_end(engine))) {
        unlock(&engine->lock);
        posts_drain(engine);
        lock(&engine->lock);
    }
    struct host_mailbox *mailbox = transition->mailbox;
    if (!mailbox) {
        return status;
    }
    store(&mailbox->shared.permissions, 0);
    answers_settle(mailbox);
    if (mailbox->failed_errno) {
        /* No OCall came that could fail in its place, so the ECall does. */
        ocall_fail(engine, FAILURE_CHAIN_END, mailbox->failed_id, mailbox->failed_errno);
        status = status == SGX_SUCCESS ? SGX_ERROR_UNEXPECTED : status;
    }
    transition->mailbox = NULL;
    engine->n_mailboxes--;
    /* A mailbox that the enclave did not give up may still be used by a later ECall on that TCS. */
    if (!load(&mailbox->shared.is_attached)) {
        mailbox->next = engine->spare_mailboxes;
        engine->spare_mailboxes = mailbox;
    }
    return status;
}

/* Does the bookkeeping before an OCall of the program's. Returns what answers_find() does. */
static uint64_t before_running(struct host_mailbox *mailbox, unsigned id, const void *ms)
{
    struct engine *engine = mailbox->transition->engine;
    lock(&engine->lock);
    uint64_t expected = engine->audit.verify ? answers_find(mailbox, id, ms) : 0;
    if (!expected) {
        answers_settle(mailbox);
    }
    if (!(engine->ocall_flags[id] & OCALL_SDK_SYNC)) {
        questions_learn(mailbox, id, ms);
    }
    unlock(&engine->lock);
    return expected;
}

sgx_status_t mailbox_serve(struct transition *transition, unsigned id, void *ms)
{
    struct engine *engine = transition->engine;
    struct host_mailbox *mailbox = transition->mailbox;
    if (mailbox) { /* an ECall from inside this OCall finds the same mailbox, and must not use it */
        store(&mailbox->shared.permissions, 0);
    }
    posts_drain(engine);
    bool learns = mailbox && mailbox->is_direct && engine->has_answers;
    uint64_t expected = learns ? before_running(mailbox, id, ms) : 0;

    sgx_status_t status = SGX_SUCCESS;
    bool is_held = held_note_ocall(transition, id, ms, SIZE_MAX);
    if (mailbox && mailbox->failed_errno && engine->ocalls[id].ends_chain) {
        posts_pass_failure(mailbox, id, ms);
    } else if (!is_held) {
        status = ocalls_run(engine, id, ms, &transition->host_errno);
    }

    answers_expire(engine);
    if (mailbox) {
        lock(&engine->lock);
        if (expected) {
            answers_compare(mailbox, expected, id, ms);
        }
        renew(mailbox);
        unlock(&engine->lock);
    }
    return status;
}
