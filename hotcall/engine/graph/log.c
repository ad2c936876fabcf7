/* Applies a batch's log to the engine's state: gives the program its result, stores answers, drops
 * stale ones, and checks the deferred calls. The records are applied in the order in which the
 * calls ran, so an answer is dropped again if a later call of the same batch made it stale. */
#include "../cache/cache.h"
#include "batch.h"

/* The call that is making the OCall has not written its record yet, so the flag goes on the tag of
 * the record before it. */
void log_note_ocall(struct batch *batch, size_t position)
{
    struct record record;
    for (size_t at = batch->noted; at < position && log_read(batch, &batch->noted, &record);
         at = batch->noted) {
        batch->last_tag = at;
    }
    batch->log.at[batch->last_tag] |= TAG_THEN_OCALL;
}

size_t log_count_queued(const struct batch *batch)
{
    size_t n = 0;
    struct record record;
    for (size_t at = FIRST_RECORD; log_read(batch, &at, &record);) {
        n += record.kind == RECORD_QUEUED ? 1 : 0;
    }
    return n;
}

/* The state that log_apply() keeps from one record to the next. */
struct log_reader {
    struct engine *engine;
    facts changed_by_others;
    bool made_ocall; /* the current record's call made an OCall */
    /* An earlier record of this batch stored an answer. The queued calls and the own call dropped
     * their stale entries before the batch ran, and need to do so again only in that case. */
    bool has_stored;
};

static void store_answer(struct log_reader *reader, const struct ecall *ecall,
                         const uint64_t *words, struct sponsor sponsor, const void *zeroes_from)
{
    if (ecall->cache && !reader->made_ocall && !(reader->changed_by_others & ecall->cache->fact) &&
        !(ecall->inputs & ecall->outputs) && words_are_copyable(ecall, words)) {
        reader->has_stored |=
            cache_store(reader->engine, ecall, words, words, sponsor, zeroes_from);
    }
}

/* Applies the record of a deferred call. `words` is its row in the queue, with the result that the
 * program was given. */
static void apply_queued(struct log_reader *reader, const struct record *record, uint64_t *words)
{
    const struct ecall *ecall = record->ecall;
    if (reader->has_stored || words[0] != record->words[0]) {
        words[0] = record->words[0];
        invalidate(reader->engine, ecall, words, BY_BOTH);
    }
    struct sponsor sponsor = {ecall->cache ? ecall->cache->owner : 0, NO_ACCOUNT};
    store_answer(reader, ecall, words, sponsor, NULL);
}

static void apply_asked(struct log_reader *reader, const struct record *record, uint32_t account)
{
    account_charge(reader->engine, account, PRICE_OF_ANSWER);
    struct sponsor sponsor = {record->owner, account};
    store_answer(reader, record->ecall, record->words, sponsor, record->zeroes_from);
}

static void apply_own(struct log_reader *reader, const struct record *record, struct call *call)
{
    call->words[0] = record->words[0];
    call_set_result(call, call->words[0]);
    invalidate(reader->engine, call->ecall, call->words, reader->has_stored ? BY_BOTH : BY_RESULT);
    reader->has_stored |=
        call_after_running(reader->engine, call, reader->changed_by_others, reader->made_ocall);
}

bool log_apply(struct batch *batch, struct call *call, facts changed_by_others)
{
    struct engine *engine = batch->engine;
    struct log_reader reader = {engine, changed_by_others, batch->log.at[0] & TAG_THEN_OCALL,
                                false};
    /* After a failure, recover_queue() has removed the rows and every cache is empty, so the queued
     * calls only need to be checked. */
    uint64_t *row = batch->status == SGX_SUCCESS ? batch->queue.rows.at : NULL;
    bool has_own = false;
    uint32_t trigger = NO_ACCOUNT; /* the account of the last call that was no getter */
    struct record record;
    for (batch->log.n = FIRST_RECORD; log_read(batch, &batch->log.n, &record);
         reader.made_ocall = record.is_followed_by_ocall) {
        const struct ecall *ecall = record.ecall;
        record.words[0] = widened(record.words[0], ecall->fields[0].type);
        if (record.kind >= RECORD_ASKED) {
            apply_asked(&reader, &record, record.kind == RECORD_ASKED ? trigger : batch->account);
            continue;
        }
        trigger = account_of_trigger(ecall);
        if (record.kind == RECORD_QUEUED) {
            if (row) {
                apply_queued(&reader, &record, row + ROW_WORDS);
                row = next_row(engine, row);
            }
            queue_check(engine, ecall, SGX_SUCCESS, record.words[0]);
        } else if (record.kind == RECORD_OWN && call) {
            apply_own(&reader, &record, call);
            has_own = true;
        } else if (record.kind == RECORD_MADE) {
            invalidate(engine, ecall, record.words, BY_BOTH);
            if (ecall->creator) {
                origins_note(engine, ecall, record.words, changed_by_others);
            }
        }
    }
    return has_own;
}

void log_wipe_answers(struct batch *batch)
{
    struct record record;
    for (size_t at = FIRST_RECORD; log_read(batch, &at, &record);) {
        store(&record.words[0], 0);
    }
    words_wipe(&batch->outputs);
}
