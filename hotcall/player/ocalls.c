/* Answers OCalls from the trace. A replay has one call in flight, so one script serves whichever
 * thread the OCall comes on. */
#include "player.h"

enum { MAX_WAITS = 100000 };

static unsigned waits;

URTS_DEFINE_THUNKS(answer_thunks, MAX_OCALLS, answer);

/* A plan is for one interface, so every enclave has the same count. */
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
        scripts->last->a[1] = (uintptr_t)script;
    } else {
        scripts->first = script;
    }
    scripts->last = script;
}

/* Takes the next OCall that is expected, if it is this one. */
static const struct op *take_expected(uint32_t id)
{
    struct op *script = enclave->scripts.first;
    const struct op *expected = script ? (const struct op *)script->a[0] : NULL;
    if (!expected || expected->a[0] != id) {
        return NULL;
    }
    script->a[0] += sizeof *expected;
    if (expected[1].code != OP_OCALL) {
        enclave->scripts.first = (struct op *)script->a[1];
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

/* What the enclave passes out is one of its results. Addresses are left out: they always differ. */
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
        tape->unexpected_ocalls++;
        return SGX_ERROR_UNEXPECTED;
    }
    *(uint64_t *)expected->a[1] = digest_inputs(ocall, ms);
    struct scripts outer = enclave->scripts;
    enclave->scripts = (struct scripts){0}; /* nested ECalls have their own */
    run((struct op *)expected->a[2], ocall, ms);
    enclave->scripts = outer;
    return SGX_SUCCESS;
}
