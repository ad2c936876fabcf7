/* One call of the program: its words, the buffers that they point to, and its marshalling struct.
 * This header also declares the functions that dispatch, make and queue a call. */
#ifndef ENGINE_CALL_H
#define ENGINE_CALL_H

#include "state.h"

enum { MAX_BUFFER = 1 << 20, MAX_STRUCT = HOTCALL_SIZE };
#define TOO_LARGE SIZE_MAX

/* A call that the program is waiting for. */
struct call {
    struct ecall *ecall;
    int id;
    void *ms;
    engine_entry *entry;
    struct thread *thread; /* this_thread, which takes a function call to find */
    sgx_status_t status;
    bool is_copyable; /* as words_are_copyable() says; otherwise it is not cached or deferred */
    bool is_nested;   /* the call comes from inside an OCall */
    bool ran_after_rounds; /* the call was made in a loop's transition, after the rounds */
    /* Under --verify a cache does not answer. It leaves here a digest of the answer that it holds,
     * and the suggestion that stored it, to be compared with the real answer. */
    bool has_cached_digest;
    unsigned cached_owner;
    uint64_t cached_digest;
    /* If a cached call overwrites one of its inputs, this holds its words as they were before it
     * ran, pointing to copies of the inputs. Otherwise it is NULL. */
    uint64_t *key;
    uint64_t words[MAX_WORDS];
};

INLINE void *address_in(uint64_t word)
{
    return (void *)(uintptr_t)word;
}

INLINE size_t size_of_type(unsigned type)
{
    return type & HOTCALL_SIZE;
}

/* Cuts `bits` to the size of a type of at most 8 bytes, and extends the value to 64 bits with its
 * sign or with zeroes. */
INLINE uint64_t widened(uint64_t bits, unsigned type)
{
    unsigned unused = -8 * type & 63;
    bits <<= unused;
    return type & HOTCALL_SIGNED ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
}

/* Reads a word from a marshalling struct. The common sizes have their own branches, because a copy
 * of a constant size compiles to one instruction. */
INLINE uint64_t read_field(struct field field, const void *ms)
{
    const char *bytes = (const char *)ms + field.offset;
    size_t size = size_of_type(field.type);
    uint64_t bits = 0;
    if (size == sizeof bits) {
        memcpy(&bits, bytes, sizeof bits);
        return bits;
    }
    if (size > sizeof bits) {
        return (uintptr_t)bytes;
    }
    if (size == sizeof(uint32_t)) {
        memcpy(&bits, bytes, sizeof(uint32_t));
    } else {
        for (size_t i = 0; i < size; i++) {
            bits |= (uint64_t)(unsigned char)bytes[i] << 8 * i;
        }
    }
    return widened(bits, field.type);
}

/* Completes a call successfully, and writes `result` to its marshalling struct. A result wider than
 * 8 bytes is not written here, because it is handled as an output buffer. */
INLINE void call_set_result(struct call *call, uint64_t result)
{
    size_t size = size_of_type(call->ecall->fields[0].type);
    if (size == sizeof result) {
        memcpy(call->ms, &result, sizeof result);
    } else if (size == sizeof(uint32_t)) {
        memcpy(call->ms, &result, sizeof(uint32_t));
    } else if (size && size < sizeof result) {
        memcpy(call->ms, &result, size);
    }
    call->status = SGX_SUCCESS;
}

/* Returns the size in bytes, with the terminator, of a string whose characters have `unit`
 * bytes. */
size_t text_size(const void *text, size_t unit);

/* Returns the size in bytes of the buffer that `word` points to, which is 0 for a null pointer.
 * Returns TOO_LARGE if the buffer is not worth copying, or if its size overflows, which the bridge
 * would refuse. */
INLINE size_t buffer_size(const struct ecall *ecall, const uint64_t *words, uint64_t word)
{
    const struct pointer *pointer = &ecall->pointers[word];
    if (!words[word]) {
        return 0;
    }
    uint64_t size = pointer->unit;
    if (pointer->role & HOTCALL_TEXT) {
        size = text_size(address_in(words[word]), size);
    }
    if (__builtin_mul_overflow(size, pointer->size ? words[pointer->size] : 1, &size) ||
        __builtin_mul_overflow(size, pointer->count ? words[pointer->count] : 1, &size)) {
        return TOO_LARGE;
    }
    return size > MAX_BUFFER ? TOO_LARGE : size;
}

bool buffers_are_copyable(const struct ecall *ecall, const uint64_t *words);

/* Returns whether the engine can see and copy all that a call reads and writes. It cannot if an
 * opaque pointer is not null, a buffer is too large, or an output overlaps another buffer. */
INLINE bool words_are_copyable(const struct ecall *ecall, const uint64_t *words)
{
    return !ecall->is_too_long && (!(ecall->inputs | ecall->outputs | ecall->opaque) ||
                                   buffers_are_copyable(ecall, words));
}

/* ---- call.c ---- */

/* Copies the input buffers of a copyable call into one new block, and points `words` at the copies.
 * The block's first `head` bytes are left for the caller. Returns the block, or NULL if memory has
 * run out. */
void *words_copy_inputs(struct allocator *allocator, const struct ecall *ecall, uint64_t *words,
                        size_t head);
/* Writes a call's arguments into its marshalling struct `ms`. */
void words_to_struct(const struct ecall *ecall, const uint64_t *words, void *ms);

/* ---- dispatch.c ---- */

/* Answers, queues or makes a call of the program, and leaves the outcome in `call->status`. */
void dispatch(struct engine *engine, struct call *call);
/* Dispatches a call that the engine itself wants made, as if the program had made it. */
sgx_status_t dispatch_words(struct engine *engine, struct ecall *ecall, const uint64_t *words);

/* ---- direct.c ---- */

/* Makes a call in a transition of its own, without a graph. */
void direct_make(struct engine *engine, struct call *call);
/* Drops the cached answers that the call's arguments show it will make stale, and saves any input
 * that the call will overwrite. It must precede the transition, with or without a graph. */
void call_before_running(struct engine *engine, struct call *call);
/* Learns from a call that succeeded: notes its buffer sizes and the origin of its result, and
 * stores its answer. Returns whether the answer was stored. */
bool call_after_running(struct engine *engine, struct call *call, facts changed_by_others,
                        bool made_ocall);

/* ---- queue.c ---- */

/* Queues a call with a copy of its inputs. Returns false if the call may not be deferred now. */
bool queue_add(struct engine *engine, const struct call *call);
/* Waits until the calls that another thread took from the queue have run. */
void queue_await(struct engine *engine);
/* Makes the queued calls. The queue is empty afterwards, unless no TCS or no memory was free. */
sgx_status_t queue_flush(struct engine *engine);
/* Compares the real outcome of a deferred call with what the program was told, and turns the
 * suggestion off if they differ. */
void queue_check(struct engine *engine, const struct ecall *ecall, sgx_status_t status,
                 uint64_t result);
/* Turns off the suggestion of every ECall that is in the queue. */
void queue_turn_off(struct engine *engine, const struct queue *queue, enum failure kind);
/* Removes the first `n` calls from the queue, and wipes their arguments. */
void queue_drop(struct engine *engine, struct queue *queue, size_t n);

INLINE uint64_t *next_row(const struct engine *engine, uint64_t *row)
{
    return row + ROW_WORDS + engine->ecalls[row[ROW_ID]].n_words;
}

#endif
