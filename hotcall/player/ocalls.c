/* Answers the enclave's OCalls with what the trace recorded. A replay has only one call in flight,
 * so the scripts need no lock, whichever thread an OCall arrives on. */
#include <stdlib.h>

#include "player.h"

enum { MAX_WAITS = 100000, MAX_UNEXPECTED = 100000 };

static unsigned waits;

URTS_DEFINE_THUNKS(answer_thunks, MAX_OCALLS, answer);

/* All enclaves share one table. A plan is for one interface, so they have the same count. */
const struct urts_ocall_table *ocall_table(size_t count)
{
    static uintptr_t words[1 + MAX_OCALLS];
    for (; words[0] < count && words[0] < MAX_OCALLS; words[0]++) {
        words[1 + words[0]] = (uintptr_t)answer_thunks[words[0]];
    }
    return (const struct urts_ocall_table *)words;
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

/* Consumes and returns the next expected OCall if it has this id. Otherwise it returns NULL. */
static const struct op *take_expected(uint32_t id)
{
    struct op *script = enclave->scripts.first;
    const struct op *expected = script ? (const struct op *)script->operands[0] : NULL;
    if (!expected || expected->operands[0] != id) {
        return NULL;
    }
    script->operands[0] += sizeof *expected;
    if (expected[1].code != OP_OCALL) {
        enclave->scripts.first = (struct op *)script->operands[1];
    }
    return expected;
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
    ocalls++;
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
    const struct op *expected = ocall ? take_expected(id) : NULL;
    if (!expected) {
        /* An enclave that waits for a peer may retry a failed OCall for ever. */
        if (++image->unexpected_ocalls > MAX_UNEXPECTED) {
            _Exit(EXIT_ASTRAY);
        }
        return SGX_ERROR_UNEXPECTED;
    }
    *(uint64_t *)expected->operands[1] = digest_inputs(ocall, ms);
    struct scripts outer = enclave->scripts;
    enclave->scripts = (struct scripts){0}; /* ECalls nested in this OCall have their own scripts */
    run_ops((struct op *)expected->operands[2], ocall, ms);
    enclave->scripts = outer;
    return SGX_SUCCESS;
}
