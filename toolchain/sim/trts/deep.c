#include "deep.h"

#include <stdlib.h>
#include <string.h>

#include "sgx_trts.h"

static size_t total_members(const struct sim_buffer *buffer)
{
    return buffer->size * buffer->count / buffer->element * buffer->n_members;
}

static struct sim_buffer *describe_all(const struct sim_buffer *buffer)
{
    size_t n = total_members(buffer);
    struct sim_buffer *members = calloc(n + 1, sizeof *members);
    char *item = buffer->copy;
    for (size_t i = 0; members && i < n; i += buffer->n_members, item += buffer->element) {
        buffer->describe(item, &members[i]);
    }
    return members;
}

sgx_status_t deep_begin(struct sim_buffer *buffer,
                        sgx_status_t (*begin)(struct sim_buffer *, size_t))
{
    struct sim_buffer *members = buffer->members = describe_all(buffer);
    if (!members) {
        return SGX_ERROR_OUT_OF_MEMORY;
    }
    size_t n = total_members(buffer);
    sgx_status_t status = begin(members, n);
    for (struct sim_buffer *m = members; m < members + n; m++) {
        *m->slot = m->size && m->count ? m->copy : NULL;
    }
    return status;
}

/* Copies one member's buffer back, given its descriptions from before and after the call. Returns
 * false if the callee broke a rule: it may shorten the buffer but not lengthen it, and only in an
 * ECall may it point the member elsewhere, within the enclave. */
static bool copy_back(const struct sim_buffer *before, const struct sim_buffer *after,
                      bool is_ecall)
{
    size_t bytes;
    if (__builtin_mul_overflow(after->size, after->count, &bytes)) {
        return false;
    }
    if (!bytes || !(is_ecall ? after->original : before->original)) {
        return true;
    }
    if (!before->original || bytes > before->size * before->count ||
        !(is_ecall ? sgx_is_within_enclave(after->original, bytes)
                   : after->original == before->copy)) {
        return false;
    }
    memcpy(before->original, after->original, bytes);
    return true;
}

sgx_status_t deep_end(struct sim_buffer *buffer, bool is_ecall)
{
    struct sim_buffer *after = describe_all(buffer);
    sgx_status_t status = after ? SGX_SUCCESS : SGX_ERROR_OUT_OF_MEMORY;
    for (size_t i = 0; status == SGX_SUCCESS && i < total_members(buffer); i++) {
        if (!copy_back(&buffer->members[i], &after[i], is_ecall)) {
            status = SGX_ERROR_INVALID_PARAMETER;
        }
        *after[i].slot = buffer->members[i].original;
    }
    free(after);
    return status;
}

void deep_free(struct sim_buffer *buffer, bool is_ecall)
{
    for (size_t i = 0; is_ecall && buffer->members && i < total_members(buffer); i++) {
        free(buffer->members[i].copy);
    }
    free(buffer->members);
    buffer->members = NULL;
}
