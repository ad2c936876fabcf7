/* Checks and copies a call's buffers as the code from sgx_edger8r does, with the same checks in the
 * same order, and the same error codes. */
#include "sim_marshal.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "deep.h"
#include "sgx_edger8r.h"
#include "sgx_trts.h"

static size_t length(const struct sim_buffer *buffer)
{
    return buffer->size * buffer->count;
}

static bool all_valid(const struct sim_buffer *buffers, size_t n,
                      int (*is_on_callers_side)(const void *, size_t))
{
    for (const struct sim_buffer *b = buffers; b < buffers + n; b++) {
        size_t bytes;
        if (__builtin_mul_overflow(b->size, b->count, &bytes) ||
            (b->original && (!is_on_callers_side(b->original, bytes) || bytes % b->element))) {
            return false;
        }
    }
    return true;
}

static void fill(const struct sim_buffer *buffer)
{
    if (buffer->flags & SIM_IN) {
        memcpy(buffer->copy, buffer->original, length(buffer));
    } else {
        memset(buffer->copy, 0, length(buffer));
    }
}

/* Terminates the string in `text`, and returns its size with the terminator. */
static size_t terminate(const struct sim_buffer *buffer, void *text)
{
    memset((char *)text + length(buffer) - buffer->element, 0, buffer->element);
    return ((buffer->element == 1 ? strlen(text) : wcslen(text)) + 1) * buffer->element;
}

static void free_copies(struct sim_buffer *buffers, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        deep_free(&buffers[i], true);
        free(buffers[i].copy);
        buffers[i].copy = NULL;
    }
}

sgx_status_t sim_ecall_begin(struct sim_buffer *buffers, size_t n)
{
    if (!all_valid(buffers, n, sgx_is_outside_enclave)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    for (struct sim_buffer *b = buffers; b < buffers + n; b++) {
        if (!b->original || !length(b)) {
            continue;
        }
        b->copy = malloc(length(b));
        if (!b->copy) {
            free_copies(buffers, n);
            return SGX_ERROR_OUT_OF_MEMORY;
        }
        fill(b);
        if ((b->flags & SIM_STRING) && terminate(b, b->copy) != length(b)) {
            free_copies(buffers, n);
            return SGX_ERROR_UNEXPECTED;
        }
        sgx_status_t status = b->describe ? deep_begin(b, sim_ecall_begin) : SGX_SUCCESS;
        if (status != SGX_SUCCESS) {
            free_copies(buffers, n);
            return status;
        }
    }
    return SGX_SUCCESS;
}

sgx_status_t sim_ecall_end(struct sim_buffer *buffers, size_t n)
{
    sgx_status_t status = SGX_SUCCESS;
    for (struct sim_buffer *b = buffers; b < buffers + n; b++) {
        if (!b->copy || !(b->flags & SIM_OUT)) {
            continue;
        }
        status = b->describe ? deep_end(b, true) : SGX_SUCCESS;
        if (status != SGX_SUCCESS) {
            break;
        }
        memcpy(b->original, b->copy, b->flags & SIM_STRING ? terminate(b, b->copy) : length(b));
    }
    free_copies(buffers, n);
    return status;
}

sgx_status_t sim_ocall_begin(struct sim_buffer *buffers, size_t n)
{
    if (!all_valid(buffers, n, sgx_is_within_enclave)) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    for (struct sim_buffer *b = buffers; b < buffers + n; b++) {
        if (!b->original) {
            continue;
        }
        b->copy = sgx_ocalloc(length(b));
        if (!b->copy) {
            return SGX_ERROR_UNEXPECTED;
        }
        fill(b);
        sgx_status_t status = b->describe ? deep_begin(b, sim_ocall_begin) : SGX_SUCCESS;
        if (status != SGX_SUCCESS) {
            return status;
        }
    }
    return SGX_SUCCESS;
}

sgx_status_t sim_ocall_end(struct sim_buffer *buffers, size_t n, sgx_status_t status)
{
    for (struct sim_buffer *b = buffers; b < buffers + n; b++) {
        bool returns = b->copy && (b->flags & SIM_OUT);
        if (b->describe) {
            status = returns && status == SGX_SUCCESS ? deep_end(b, false) : status;
            deep_free(b, false);
        }
        if (returns && status == SGX_SUCCESS) {
            memcpy(b->original, b->copy, length(b));
            if (b->flags & SIM_STRING) {
                terminate(b, b->original);
            }
        }
    }
    return status;
}
