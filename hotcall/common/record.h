/* A call as a cache's key and value. Each half includes this once, after cache.h.
 *
 * The key is its words, where a buffer's address is replaced by its size, and then the in buffers.
 * The value is the result's word, and then the out buffers. */
#ifndef HOTCALL_RECORD_H
#define HOTCALL_RECORD_H

#include <stdlib.h>
#include <string.h>

#include "cache.h"
#include "hotcall.h"

struct record {
    size_t key_size, value_size;
    unsigned char *key, *value;
    unsigned char nearby[512];
};

enum fit { FITS, NEVER_CACHED, NO_MEMORY };

static size_t buffer_size(const struct hotcall_invocation_ *call, const struct hotcall_buffer_ *b)
{
    size_t size;
    if (!b->flags || !call->words[b->word]) {
        return 0;
    }
    return __builtin_mul_overflow(b->count, b->size, &size) || size > INT32_MAX ? INT32_MAX + 1UL
                                                                                : size;
}

/* Copies the buffers of one direction, end to end, to `bytes` or back from there. */
static void copy_buffers(const struct hotcall_invocation_ *call, unsigned direction,
                         unsigned char *bytes, bool back)
{
    for (size_t i = 0; i < call->n_buffers; i++) {
        const struct hotcall_buffer_ *b = &call->buffers[i];
        size_t size = b->flags & direction ? buffer_size(call, b) : 0;
        void *buffer = (void *)call->words[b->word];
        if (size) {
            memcpy(back ? buffer : bytes, back ? bytes : buffer, size);
            bytes += size;
        }
    }
}

/* If it fits, this fills the key, and the record must be closed. */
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
    record->key = size <= sizeof record->nearby ? record->nearby : malloc(size);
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
    if (record->key != record->nearby) {
        free(record->key);
    }
}

/* An in-out buffer cannot hold both the question and the answer. */
static bool has_answer(const struct hotcall_invocation_ *call)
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
    if (fit == NO_MEMORY) {
        hotcall_cache_clear(cache);
    }
    if (fit != FITS) {
        return;
    }
    if (result && has_answer(call)) {
        record_answer(&record, call, *result);
        hotcall_cache_update(cache, record.key, record.key_size, record.value, record.value_size);
    } else {
        hotcall_cache_forget(cache, record.key, record.key_size);
    }
    record_close(&record);
}

#endif
