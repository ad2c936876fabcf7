/* Answers the enclave's OCalls with what the trace recorded. A replay has only one call in flight,
 * so the scripts need no lock, whichever thread an OCall arrives on. */
#include <stdlib.h>

#include "player.h"

enum { MAX_WAITS = 100000, MAX_UNEXPECTED = 100000 };

static unsigned waits;
static const struct urts_ocall_table *_Atomic counted_table;

URTS_DEFINE_THUNKS(answer_thunks, MAX_OCALLS, answer);
URTS_DEFINE_THUNKS(exit_thunks, MAX_OCALLS, count_exit);

static const struct urts_ocall_table *fill(uintptr_t *words, const char (*thunks)[16], size_t count)
{
    for (; words[0] < count && words[0] < MAX_OCALLS; words[0]++) {
        words[1 + words[0]] = (uintptr_t)thunks[words[0]];
    }
    return (const struct urts_ocall_table *)words;
}

static uintptr_t exit_table[1 + MAX_OCALLS];

/* All enclaves share one table. A plan is for one interface, so they have the same count. The table
 * that counts exits is filled here too, before any worker can use it. */
const struct urts_ocall_table *ocall_table(size_t count)
{
    static uintptr_t words[1 + MAX_OCALLS];
    fill(exit_table, exit_thunks, count);
    return fill(words, answer_thunks, count);
}

const struct urts_ocall_table *ocalls_counted(const struct urts_ocall_table *table)
{
    if (counted_table != table) {
        counted_table = table;
    }
    return (const struct urts_ocall_table *)exit_table;
}

__attribute__((used)) static sgx_status_t count_exit(void *ms, uint32_t id)
{
    exits++;
    return counted_table->bridges[id](ms);
}

void ocalls_expect(struct op *script)
{
    struct scripts *scripts = &enclave->scripts;
    if (scripts->first) {
        scripts->last->operands[1] = (uintptr_t)script;
    } else {
        scripts->first = script;
    }
    scripts->last = script;
}

/* Returns the OCall that is expected after `skipped` others of the same script, or NULL. */
static const struct op *peek_expected(size_t skipped)
{
    const struct op *script = enclave->scripts.first;
    const struct op *expected = script ? (const struct op *)script->operands[0] : NULL;
    for (; expected && skipped; skipped--) {
        expected = expected[1].code == OP_OCALL ? expected + 1 : NULL;
    }
    return expected;
}

static void consume_expected(void)
{
    struct op *script = enclave->scripts.first;
    script->operands[0] += sizeof *script;
    if (((const struct op *)script->operands[0])->code != OP_OCALL) {
        enclave->scripts.first = (struct op *)script->operands[1];
    }
}

void ocalls_catch_up(void)
{
    static uint64_t n_consumed;
    for (; n_consumed < totals.answered_ocalls; n_consumed++) {
        consume_expected();
    }
}

static uint64_t mix(uint64_t digest, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        digest = (digest ^ ((const unsigned char *)data)[i]) * 0x100000001b3; /* FNV-1a */
    }
    return digest;
}

/* Hashes what the enclave passes to an OCall, since that counts among the results that a replay
 * compares. Addresses are left out, because they differ from run to run. */
static uint64_t digest_inputs(const struct edl_call *ocall, const void *ms)
{
    const struct edl_field *fields = edl_fields(enclave->layout, ocall);
    uint64_t digest = 0xcbf29ce484222325;
    for (const struct edl_field *field = fields; field < fields + ocall->n_fields; field++) {
        if (field->flags & EDL_IN) {
            digest = mix(digest, edl_pointer(field, ms), edl_buffer_size(fields, field, ms));
        } else if (!(field->flags & EDL_POINTER)) {
            digest = mix(digest, (const char *)ms + field->offset, field->width);
        }
    }
    return digest;
}

__attribute__((used)) static sgx_status_t answer(void *ms, uint32_t id)
{
    const struct edl_call *ocall = edl_find(enclave->layout, true, id);
    ocalls_catch_up();
    if (enclave->ignored[id]) {
        if (++waits > MAX_WAITS) {
            fail("an ECall waits for another thread, and a replay makes one call at a time");
        }
        if (ocall) {
            memset(ms, 0, ocall->result_size);
        }
        return SGX_SUCCESS;
    }
    waits = 0;
    /* An OCall that runs ahead stays expected, until the enclave has taken its answer. */
    size_t answer_number = engine_answer_number();
    const struct op *expected = peek_expected(answer_number ? answer_number - 1 : 0);
    if (!ocall || !expected || expected->operands[0] != id) {
        /* An enclave that waits for a peer may retry a failed OCall for ever. */
        if (!answer_number && ++image->unexpected_ocalls > MAX_UNEXPECTED) {
            _Exit(EXIT_ASTRAY);
        }
        return SGX_ERROR_UNEXPECTED;
    }
    if (!answer_number) {
        consume_expected();
    }
    *(uint64_t *)expected->operands[1] = digest_inputs(ocall, ms);
    struct scripts outer = enclave->scripts;
    enclave->scripts = (struct scripts){0}; /* ECalls nested in this OCall have their own scripts */
    run_ops((struct op *)expected->operands[2], ocall, ms);
    enclave->scripts = outer;
    return SGX_SUCCESS;
}
