/* Makes a call without a graph. It also has the bookkeeping before and after a call, which is the
 * same whether or not a graph makes the call. */
#include "cache/cache.h"
#include "ocalls/ocalls.h"

void call_before_running(struct engine *engine, struct call *call)
{
    const struct ecall *ecall = call->ecall;
    if (ecall->cache && call->is_copyable && ecall->inputs & ecall->outputs && !call->key) {
        uint64_t words[MAX_WORDS];
        size_t size = ecall->n_words * sizeof *words;
        memcpy(words, call->words, size);
        call->key = words_copy_inputs(&engine->allocator, ecall, words, size);
        if (call->key) {
            memcpy(call->key, words, size);
        } else {
            call->is_copyable = false;
        }
    }
    if (ecall->is_known) {
        invalidate(engine, ecall, call->words, BY_ARGUMENTS);
    } else {
        engine_invalidate_all(engine);
    }
}

/* Compares a call's real answer with the one that its cache would have given, for --verify. */
static void verify(struct engine *engine, const struct call *call, bool made_ocall)
{
    count(engine, &tally_of(engine, call->cached_owner)->checked);
    if (answer_digest(call->ecall, call->words) != call->cached_digest) {
        engine_fail(engine, call->cached_owner, FAILURE_STALE, call->ecall->id, 0);
    } else if (made_ocall) {
        engine_fail(engine, call->cached_owner, FAILURE_OCALL, call->ecall->id, 0);
    }
}

/* Notes the sizes of the call's input buffers, for which the bridge has just found heap space. */
static void note_sizes_that_fit(const struct engine *engine, const struct call *call)
{
    struct ecall *ecall = call->ecall;
    EACH_BIT (word, ecall->inputs) {
        ecall->pointers[word].size_that_fit = buffer_size(ecall, call->words, word);
    }
    ecall->fit_epoch = engine->heap_epoch;
}

bool call_after_running(struct engine *engine, struct call *call, facts changed_by_others,
                        bool made_ocall)
{
    struct ecall *ecall = call->ecall;
    if (ecall->needs_memory && call->is_copyable &&
        !((changed_by_others | ecall->changes) & FACT_HEAP)) {
        note_sizes_that_fit(engine, call);
    }
    if (ecall->creator) {
        origins_note(engine, ecall, call->words, changed_by_others);
    }
    if (!ecall->cache || !call->is_copyable || call->is_nested ||
        changed_by_others & ecall->cache->fact) {
        return false;
    }
    if (call->has_cached_digest) {
        verify(engine, call, made_ocall);
    }
    struct sponsor sponsor = {ecall->cache->owner, NO_ACCOUNT};
    return !made_ocall && cache_store(engine, ecall, call->key ? call->key : call->words,
                                      call->words, sponsor, NULL);
}

void direct_make(struct engine *engine, struct call *call)
{
    struct ecall *ecall = call->ecall;
    call_before_running(engine, call);
    struct transition *transition =
        transition_begin(engine, ecall->changes, ecall->changes_by_result, ecall->allows_deferral);
    if (!transition) {
        call->status = SGX_ERROR_OUT_OF_MEMORY;
        return;
    }
    bool is_hot = !call->is_nested && ecall->fits_runtime && workers_claim(transition, ecall);
    if (engine->has_mailboxes && ecall->takes_mailbox && !call->is_nested && !engine->is_retired) {
        mailbox_begin(transition, ecall);
    }
    unlock(&engine->lock);
    if (is_hot) {
        call->status = entry_call_hot(engine, call);
    } else if (transition->mailbox) {
        call->status = entry_call_with_mailbox(engine, call);
    } else {
        call->status = entry_cross(engine, call->id, call->ms, call->entry);
    }
    lock(&engine->lock);
    if (engine->has_mailboxes) {
        call->status = mailbox_end(transition, call->status);
    }

    bool made_ocall = transition->made_ocall;
    facts changed_by_others = transition_end(transition, call->status);
    if (call->status == SGX_SUCCESS && ecall->is_known) {
        call->words[0] = ecall->fields[0].type ? read_field(ecall->fields[0], call->ms) : 0;
        invalidate(engine, ecall, call->words, BY_RESULT);
        call_after_running(engine, call, changed_by_others, made_ocall);
    }
}
