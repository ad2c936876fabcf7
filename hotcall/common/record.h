/* Turns a call into a cache's key and value. Each half of the runtime includes this file once,
 * after cache.h.
 *
 * The key is the call's words followed by the contents of its `in` buffers. In those words, a
 * buffer's address is replaced by its size plus 1, or by 0 for a null pointer. The value is the
 * result's word followed by the contents of the `out` buffers. */
#ifndef HOTCALL_RECORD_H
#define HOTCALL_RECORD_H

#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "hotcall_runtime.h"

struct record {
    size_t key_size, value_size;
    unsigned char *key, *value;
    unsigned char inline_bytes[512]; /* holds a small key and value, which saves a malloc() */
};

enum fit { FITS, NEVER_CACHED, NO_MEMORY };

/* Returns a buffer's size in bytes. A size that overflows comes back as one that no cache
 * accepts. */
static size_t buffer_size(const struct hotcall_invocation_ *call, const struct hotcall_buffer_ *b)
{
    size_t size;
    if (!b->flags || !call->words[b->word]) {
        return 0;
    }
    return __builtin_mul_overflow(b->count, b->size, &size) || size > INT32_MAX ? INT32_MAX + 1UL
                                                                                : size;
}

/* Packs the call's buffers of one direction (HOTCALL_IN_ or HOTCALL_OUT_) one after another into
 * `bytes`. With `to_buffers`, it unpacks `bytes` into them instead. */
static void copy_buffers(const struct hotcall_invocation_ *call, unsigned direction,
                         unsigned char *bytes, bool to_buffers)
{
    for (size_t i = 0; i < call->n_buffers; i++) {
        const struct hotcall_buffer_ *b = &call->buffers[i];
        size_t size = b->flags & direction ? buffer_size(call, b) : 0;
        void *buffer = (void *)call->words[b->word];
        if (size) {
            memcpy(to_buffers ? buffer : bytes, to_buffers ? bytes : buffer, size);
            bytes += size;
        }
    }
}

/* Builds the call's key, and makes space for its value. Only if this returns FITS is there a
 * record, which the caller must then pass to record_close(). */
static enum fit record_open(struct record *record, const struct hotcall_cache *cache,
                            const struct hotcall_invocation_ *call)
{
    size_t key_size = 8 * call->n_words, value_size = 8;
    for (size_t i = 0; i < call->n_buffers; i++) {
        const struct hotcall_buffer_ *b = &call->buffers[i];
        if (b->flags & HOTCALL_DEEP_) {
            return NEVER_CACHED;
        }
        key_size += b->flags & HOTCALL_IN_ ? buffer_size(call, b) : 0;
        value_size += b->flags & HOTCALL_OUT_ ? buffer_size(call, b) : 0;
    }
    if (key_size > cache->tables->key_bytes || value_size > cache->tables->value_bytes) {
        return NEVER_CACHED;
    }
    size_t size = key_size + value_size;
    record->key = size <= sizeof record->inline_bytes ? record->inline_bytes : malloc(size);
    if (!record->key) {
        return NO_MEMORY;
    }
    record->key_size = key_size;
    record->value_size = value_size;
    record->value = record->key + key_size;
    memcpy(record->key, call->words, 8 * call->n_words);
    for (size_t i = 0; i < call->n_buffers; i++) {
        const struct hotcall_buffer_ *b = &call->buffers[i];
        uint64_t extent = call->words[b->word] ? buffer_size(call, b) + 1 : 0;
        if (b->flags) {
            memcpy(record->key + 8 * b->word, &extent, 8);
        }
    }
    copy_buffers(call, HOTCALL_IN_, record->key + 8 * call->n_words, false);
    return FITS;
}

static void record_answer(struct record *record, const struct hotcall_invocation_ *call,
                          uint64_t result)
{
    memcpy(record->value, &result, 8);
    copy_buffers(call, HOTCALL_OUT_, record->value + 8, false);
}

static void record_close(struct record *record)
{
    if (record->key != record->inline_bytes) {
        free(record->key);
    }
}

/* Returns false if the call has an in-out buffer. Such a buffer cannot hold both the input, which
 * the key needs, and the output, which the value needs. */
static bool can_hold_answer(const struct hotcall_invocation_ *call)
{
    for (size_t i = 0; i < call->n_buffers; i++) {
        if (call->buffers[i].flags == (HOTCALL_IN_ | HOTCALL_OUT_)) {
            return false;
        }
    }
    return true;
}

void hotcall_revise_(struct hotcall_cache *cache, const struct hotcall_invocation_ *call,
                     const uint64_t *result)
{
    struct record record;
    enum fit fit = record_open(&record, cache, call);
    if (fit == NO_MEMORY) { /* without a key, only this is sure to remove the stale entry */
        hotcall_cache_clear(cache);
    }
    if (fit != FITS) {
        return;
    }
    if (result && can_hold_answer(call)) {
        record_answer(&record, call, *result);
        hotcall_cache_update(cache, record.key, record.key_size, record.value, record.value_size);
    } else {
        hotcall_cache_forget(cache, record.key, record.key_size);
    }
    record_close(&record);
}

#endif
