/* The engine's handling of OCalls: it sees each one that leaves the enclave, runs those that were
 * posted, and gives answers ahead. common/mailbox.h has the memory that it shares with the enclave.
 *
 * The host's functions always run without the engine's lock. A thread takes `draining` before the
 * engine's lock, and never after it. */
#ifndef ENGINE_OCALLS_H
#define ENGINE_OCALLS_H

#include "../../common/capture.h"
#include "../../untrusted/for_engine.h"
#include "../host/host.h"

/* What the rules say about one OCall, beyond its post_rule. */
struct ocall {
    bool is_described; /* its post_rule has a layout that capture() can follow */
    bool is_chained, is_answered, is_answered_only_alone;
    bool is_held;    /* a graph that makes calls ahead keeps it until the program gets that far */
    bool ends_chain; /* it fails in the place of a chained OCall that failed before it */
    /* These are sets of indexes into the layout's buffers. The host's function writes the first,
     * and never reads the second. */
    uint8_t outputs, overwritten;
    unsigned owner, hot_owner;
    uint8_t arguments[MAX_OCALL_STRUCT]; /* 0xff for each byte of the struct that holds a value */
};

/* A transition's mailbox, and what only the host keeps of it. Its memory is never unmapped, since
 * an ECall that ends by pthread_exit leaves its address in the enclave. */
struct host_mailbox {
    struct mailbox shared; /* comes first, so that its address can be cast to this struct's */
    struct host_mailbox *next;
    struct transition *transition;
    bool is_direct;   /* the transition makes one ECall and no graph, so it may chain and answer */
    uint64_t history; /* the ids of the last eight OCalls, or of the ECall before them */
    /* If a chained OCall has failed and the enclave does not know yet, these are its id and the
     * errno to report. The errno is 0 otherwise. */
    unsigned failed_id;
    int failed_errno;
    size_t n_given, n_answer_words;
    struct given_answer {
        unsigned id;
        int host_errno;
    } given[MAX_ANSWERS];
    /* An OCall that is answered ahead, as it is expected and as each of two runs left it. */
    _Alignas(16) uint64_t question[MAX_QUESTION_WORDS], first[MAX_QUESTION_WORDS],
        second[MAX_QUESTION_WORDS];
};

/* The host trusts its own memory. */
INLINE bool is_not_null(uint64_t address, uint64_t size)
{
    (void)size;
    return address;
}

INLINE uint64_t field_of(const struct post_rule *rule, const void *ms, uint64_t field,
                         uint64_t otherwise)
{
    return field_value((uintptr_t)ms, rule->layout.struct_size, field, otherwise);
}

/* Copies an OCall as capture() does. */
INLINE uint64_t copy_ocall(const struct ocall_layout *layout, const void *ms, uint64_t *to,
                           size_t room)
{
    return capture(layout, layout->struct_size, (uintptr_t)ms, to, room, is_not_null);
}

struct span {
    unsigned char *bytes; /* NULL for a null pointer */
    size_t size;
};

/* Returns an OCall's buffer number `i`. */
INLINE struct span buffer_of(const struct ocall_layout *layout, const void *ms, size_t i)
{
    const struct ocall_buffer *buffer = &layout->buffers[i];
    uint64_t address = read_element((uintptr_t)ms + buffer->offset, 8);
    uint64_t size = address ? buffer_bytes(buffer, (uintptr_t)ms, layout->struct_size, address,
                                           INT64_MAX, is_not_null)
                            : 0;
    return (struct span){address_in(address), size};
}

/* Returns how many words copy_ocall() needs. The proxy has checked that no size overflows. */
INLINE size_t ocall_words(const struct ocall_layout *layout, const void *ms)
{
    size_t n = padded_words(layout->struct_size);
    for (size_t i = 0; i < layout->n_buffers; i++) {
        n += padded_words(buffer_of(layout, ms, i).size);
    }
    return n;
}

/* ---- ocall_rules.c ---- */

/* Adds a rule whose first operand is an OCall. `owner` is the suggestion that it counts towards. */
void ocall_rules_add(struct engine *engine, unsigned owner, struct hotcall_rule rule);
/* Turns off the suggestion that folds the OCall `id`, as engine_fail() does for an ECall. */
void ocall_fail(struct engine *engine, enum failure kind, unsigned id, int64_t detail);

/* ---- wrapped_ocalls.c: no function here is called with the engine's lock. ---- */

/* Returns an OCall table whose entries pass through the engine before they call those of `table`,
 * or NULL if the thunks have run out. The caller holds the registry's lock. */
const struct urts_ocall_table *ocalls_wrap(const struct engine *engine,
                                           const struct urts_ocall_table *table);
/* Runs the program's bridge for an OCall, with `*host_errno` as its errno. */
sgx_status_t ocalls_run(const struct engine *engine, unsigned id, void *ms, int *host_errno);
/* Runs an OCall that came to the OCall worker. */
hotcall_ocall_server ocalls_serve_hot;

/* ---- mailboxes.c ---- */

/* Prepares the folding of OCalls, once the rules are loaded. Returns false if out of memory. */
bool mailboxes_prepare(struct engine *engine);
/* Gives a mailbox to a transition that is about to enter, if one can be had. `direct` is its ECall,
 * or NULL for a graph. */
void mailbox_begin(struct transition *transition, const struct ecall *direct);
/* Runs what was posted, once a transition has returned, and takes its mailbox back if it has one.
 * Returns the status that the transition is to have. */
sgx_status_t mailbox_end(struct transition *transition, sgx_status_t status);
/* Runs an OCall for which a transition left the enclave or used the worker, after those that were
 * posted. The caller does not hold the engine's lock. */
sgx_status_t mailbox_serve(struct transition *transition, unsigned id, void *ms);

INLINE struct mailbox *mailbox_of(const struct transition *transition)
{
    return transition->mailbox ? &transition->mailbox->shared : NULL;
}

/* Makes every answer that was given ahead stale, since this thread is about to run in the enclave
 * and may tell another what it has done. It needs no lock. */
INLINE void answers_expire(const struct engine *engine)
{
    if (engine->has_answers) {
        __atomic_fetch_add(&engine->posts->epoch, 1, __ATOMIC_SEQ_CST);
    }
}

/* ---- posts.c: no function here needs the engine's lock, or runs OCalls with it. ---- */

INLINE uint64_t posts_end(const struct engine *engine)
{
    return __atomic_load_n(&engine->posts->tail, __ATOMIC_ACQUIRE);
}

INLINE bool posts_have_run(const struct engine *engine, uint64_t end)
{
    return __atomic_load_n(&engine->posts->head, __ATOMIC_ACQUIRE) >= end;
}

/* Returns once the OCalls that were posted before the position `end` have run. */
void posts_run_until(struct engine *engine, uint64_t end);
/* Returns once the OCalls that were posted so far have run. */
INLINE void posts_drain(struct engine *engine)
{
    if (engine->has_posts && !posts_have_run(engine, posts_end(engine))) {
        posts_run_until(engine, posts_end(engine));
    }
}
/* Keeps the enclave from posting, until the next mailbox opens the queue again. A signal handler
 * may call it. */
void posts_close(const struct engine *engine);
/* Wipes the queue of an enclave that has ended. It may hold part of an OCall that did not fit. */
void posts_wipe(const struct engine *engine);
/* Drops the posts of a forked child, which are its parent's to run. */
void posts_forget_in_child(struct engine *engine);
/* Fails an OCall in the place of the chained one that failed before it. */
void posts_pass_failure(struct host_mailbox *mailbox, unsigned id, void *ms);

/* ---- questions.c ---- */

/* Learns that this OCall follows the mailbox's history, and adds it to that history. `ms` may be
 * NULL for an OCall that is never answered ahead. */
void questions_learn(struct host_mailbox *mailbox, unsigned id, const void *ms);
/* Returns the id of the OCall that followed `history` the last two times, with the same arguments,
 * and sets `*ms` to a copy of it, which lasts until the lock is dropped. Returns -1 if none did. */
int questions_predict(const struct engine *engine, uint64_t history, const void **ms);

INLINE uint64_t history_before(const struct ecall *ecall)
{
    return 0x8000 | ecall->id;
}

INLINE uint64_t history_after(uint64_t history, unsigned id)
{
    return history << 8 | (uint8_t)(id + 1);
}

/* ---- answers.c ---- */

/* Runs the OCalls that are expected next, and puts their answers into the mailbox. */
void answers_give(struct host_mailbox *mailbox, bool is_alone);
/* Accounts for the answers that the enclave has taken, and wipes them all. */
void answers_settle(struct host_mailbox *mailbox);
/* Under --verify the enclave takes no answer. This returns where the outputs of the answer lie that
 * it would have taken for this OCall, or 0. answers_compare() checks them after the OCall. */
uint64_t answers_find(const struct host_mailbox *mailbox, unsigned id, const void *ms);
void answers_compare(struct host_mailbox *mailbox, uint64_t outputs, unsigned id, const void *ms);

/* ---- held.c ---- */

/* Notes that a transition made an OCall at this position of its graph's log, or at the log's end
 * for SIZE_MAX. Returns true if the OCall is held, and so must not run now. The caller does not
 * hold the engine's lock. */
bool held_note_ocall(struct transition *transition, unsigned id, const void *ms, size_t position);
/* Runs a batch's held OCalls up to and including those at `position`. */
void held_run(struct batch *batch, size_t position, int *host_errno);
void held_drop(struct batch *batch);

/* ---- watchdog.c: only watchdog_expect_posts() is called with the engine's lock. ---- */

bool watchdog_start(struct engine *engine);
/* Closes the queue, runs what is in it, and ends the thread. */
void watchdog_stop(struct engine *engine);
/* Makes sure that the thread is awake. Returns false if there is none. */
bool watchdog_expect_posts(struct engine *engine);
/* Closes the queue, and waits until the thread has run what is in it. It is meant for a signal
 * handler, which could not run the host's functions itself. */
void watchdog_flush(struct engine *engine);

/* ---- crashes.c ---- */

/* Opens the queue, once the signals of a crash are sure to flush it first. */
void crashes_open_queue(const struct engine *engine);
/* Gives this thread a stack on which to handle an overflow of the enclave's, unless it has one. */
void crashes_prepare_thread(void);
void crashes_forget_thread(void);
void crashes_forget_in_child(void);

#endif
