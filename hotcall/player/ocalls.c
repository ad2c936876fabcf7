/* Answers OCalls from the trace. A replay has one call in flight, so one script serves whichever
 * thread the OCall comes on. */
#include "player.h"

enum { MAX_WAITS = 100000 };

static const struct op *script;
static unsigned waits;

URTS_DEFINE_THUNKS(answer_thunks, MAX_OCALLS, answer);

const struct urts_ocall_table *ocall_table(void)
{
    static uintptr_t words[1 + MAX_OCALLS];
    for (; words[0] < MAX_OCALLS; words[0]++) {
        words[1 + words[0]] = (uintptr_t)answer_thunks[words[0]];
    }
    return (const struct urts_ocall_table *)words;
}

void ocalls_expect(const struct op *ops)
{
    script = ops;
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
    transitions++;
    crossings++;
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
    if (!ocall || !script || script->code != OP_OCALL || script->a[0] != id) {
        tape->unexpected_ocalls++;
        return SGX_ERROR_UNEXPECTED;
    }
    const struct op *expected = script;
    *(uint64_t *)expected->a[1] = digest_inputs(ocall, ms);
    run((const struct op *)expected->a[2], ocall, ms); /* nested ECalls have scripts of their own */
    script = expected + 1;
    return SGX_SUCCESS;
}
