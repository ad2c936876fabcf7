/* Reads the rings, and joins each call's records into a row.
 *
 * A wild write in the program can reach its ring, so each on_*() function checks its record, and
 * returns false for an impossible one. The rest of that ring is then discarded. */
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "collector.h"

#define LONGEST_NS (UINT64_C(1) << 55)
enum { ADDRESS_BITS = 47 };

/* A stack that a ring's records refer to by its slot. */
struct slot {
    uint32_t n_frames;
    struct stack_frame *frames; /* the innermost comes first */
    /* The stack that these frames were last put on top of, and the stack that resulted. */
    int64_t below, joined;
};

/* The collector's state for one ring. `rows` holds the calls that are in progress. */
struct reader {
    int64_t thread;
    const unsigned char *bytes; /* the ring's contents */
    uint64_t n_calls;
    bool corrupt;
    size_t depth;
    struct slot stacks[STACK_SLOTS];
    struct row rows[MAX_NESTING];
};

static struct reader *readers[MAX_RINGS];
static int64_t last_id;

/* Returns whether a time is small enough to store. Python's trace reader refuses a whole trace if
 * one time in it could overflow its sums. */
static bool is_plausible(uint64_t nanoseconds)
{
    return nanoseconds < LONGEST_NS;
}

/* Returns the id of the stack that has a slot's frames on top of the stack `below`. */
static int64_t on_top_of(int64_t below, struct slot *slot)
{
    if (!slot->joined || slot->below != below) {
        slot->below = slot->joined = below;
        for (uint32_t i = slot->n_frames; i-- > 0;) {
            slot->joined = database_stack(slot->joined, slot->frames[i]);
        }
    }
    return slot->joined;
}

/* Writes out the calls at `depth` and deeper, finished or not. */
static void pop_to(struct reader *reader, size_t depth)
{
    while (reader->depth > depth) {
        database_call(&reader->rows[--reader->depth]);
    }
}

/* Copies the marshalling struct field by field, because its padding holds whatever lay on the
 * program's stack. */
static void copy_arguments(struct row *row, const unsigned char *ms)
{
    const struct edl_field *fields = row->fields;
    memset(row->arguments, 0, row->layout->ms_size);
    for (const struct edl_field *field = fields; field < fields + row->layout->n_fields; field++) {
        memcpy(row->arguments + field->offset, ms + field->offset, field->width);
        if (field->length_offset) {
            memcpy(row->arguments + field->length_offset, ms + field->length_offset, 8);
        }
    }
}

static bool on_enter(struct reader *reader, const struct enter_record *record)
{
    size_t depth = record->head.depth;
    if (record->head.size < sizeof *record + record->ms_size || depth > reader->depth ||
        depth >= MAX_NESTING || record->stack_slot >= STACK_SLOTS || !is_plausible(record->delay) ||
        !is_plausible(record->time - database_origin() + LONGEST_NS / 2)) {
        return false;
    }
    pop_to(reader, depth);
    struct row *row = &reader->rows[reader->depth++], *parent = depth ? row - 1 : NULL;
    bool is_ocall = record->flags & CALL_OCALL;
    reader->n_calls++;
    row->id = ++last_id;
    row->thread = reader->thread;
    row->function = database_function(record);
    row->parent = parent ? parent->id : 0;
    /* An OCall's own frames are those in the enclave, and its bridge. They go on its ECall's. */
    row->stack =
        on_top_of(is_ocall && parent ? parent->stack : 0, &reader->stacks[record->stack_slot]);
    row->start = record->time;
    row->end = 0;
    row->causes = (struct exit_causes){0};
    row->delay = record->delay;
    row->route = record->flags / CALL_ROUTE;
    row->buffers_size = 0;
    const struct edl_layout *interface = session_layout(session, record->pairing);
    row->layout = interface ? edl_find(interface, is_ocall, (uint32_t)record->number) : NULL;
    if (row->layout && record->ms_size && record->ms_size == row->layout->ms_size) {
        row->fields = edl_fields(interface, row->layout);
        copy_arguments(row, record->ms);
    } else {
        row->layout = NULL;
    }
    elements_reveal(row);
    return true;
}

static bool on_buffer(struct reader *reader, const struct buffer_record *record)
{
    size_t payload = record->has_payload ? record_padded(record->used) : 0;
    if (record->size >> ADDRESS_BITS || record->used > record->size ||
        record->head.size != sizeof *record + 8 * (size_t)record->n_hashes + payload ||
        record->head.depth >= reader->depth) {
        return false;
    }
    struct row *row = &reader->rows[record->head.depth];
    size_t size = record->head.size - sizeof record->head;
    if (row->buffers_size + size > row->buffers_capacity) {
        row->buffers_capacity = 2 * (row->buffers_size + size);
        row->buffers = check_allocated(realloc(row->buffers, row->buffers_capacity));
    }
    memcpy(row->buffers + row->buffers_size, (const char *)record + sizeof record->head, size);
    row->buffers_size += size;
    elements_remember(record);
    return true;
}

static bool on_exit_record(struct reader *reader, const struct exit_record *record)
{
    if (record->head.size < sizeof *record + record->result_size ||
        record->head.depth >= reader->depth || record->result_size > EDL_MAX_MS_BYTES ||
        !is_plausible(record->time - reader->rows[record->head.depth].start)) {
        return false;
    }
    struct row *row = &reader->rows[record->head.depth];
    row->end = record->time;
    row->status = record->status;
    row->route = record->fell_back ? 0 : row->route;
    memcpy(row->arguments, record->result, record->result_size);
    if (row->layout && row->layout->errno_offset != EDL_NO_ERRNO) {
        memcpy(row->arguments + row->layout->errno_offset, &record->error_number, sizeof(int));
    }
    if (record->incomplete) {
        session->incomplete++;
    }
    pop_to(reader, record->head.depth);
    return true;
}

static bool on_causes(struct reader *reader, const struct causes_record *record)
{
    if (record->head.size < sizeof *record || record->head.depth >= reader->depth) {
        return false;
    }
    reader->rows[record->head.depth].causes = record->causes;
    return true;
}

static bool on_stack(struct reader *reader, const struct stack_record *record)
{
    if (record->head.size < sizeof *record + record->n_frames * sizeof *record->frames ||
        record->slot >= STACK_SLOTS || !record->n_frames || record->n_frames > MAX_FRAMES) {
        return false;
    }
    struct slot *slot = &reader->stacks[record->slot];
    size_t bytes = record->n_frames * sizeof *record->frames;
    *slot =
        (struct slot){record->n_frames, .frames = check_allocated(realloc(slot->frames, bytes))};
    memcpy(slot->frames, record->frames, bytes);
    return true;
}

static bool on_record(struct reader *reader, const struct ring *ring, const struct record *record)
{
    switch (record->type) {
    case RECORD_ENTER:
        return on_enter(reader, (const struct enter_record *)record);
    case RECORD_BUFFER:
        return on_buffer(reader, (const struct buffer_record *)record);
    case RECORD_EXIT:
        return on_exit_record(reader, (const struct exit_record *)record);
    case RECORD_CAUSES:
        return on_causes(reader, (const struct causes_record *)record);
    case RECORD_STACK:
        return on_stack(reader, (const struct stack_record *)record);
    case RECORD_CREATE:
    case RECORD_DESTROY:
        if (record->size < offsetof(struct enclave_record, strings)) {
            return false;
        }
        database_enclave((const struct enclave_record *)record, ring->pid);
        return true;
    default:
        return record->type == RECORD_SKIP;
    }
}

static size_t drain(struct reader *reader, struct ring *ring)
{
    /* Acquire: every record before this position is whole. */
    uint64_t end = atomic_load_explicit(&ring->written, memory_order_acquire);
    uint64_t start = ring->read;
    for (uint64_t position = start; position < end && !reader->corrupt;) {
        size_t offset = position % RING_BYTES;
        const struct record *record = (const struct record *)&reader->bytes[offset];
        if (end - start > RING_BYTES || !record->size || record->size % 8 ||
            record->size > RING_BYTES - offset || record->size > end - position ||
            !on_record(reader, ring, record)) {
            reader->corrupt = true;
        }
        position += record->size;
        /* Every 64 KiB, the space that has been read is handed back to the writer. */
        if (position / 65536 != (position - record->size) / 65536) {
            atomic_store_explicit(&ring->read, position, memory_order_release);
            session->progress++;
        }
    }
    /* Release: the writer may now reuse those bytes. */
    atomic_store_explicit(&ring->read, end, memory_order_release);
    return end - start;
}

/* Returns whether the ring's thread has ended. A thread that exits normally unlocks the mutex
 * itself, and the kernel releases the mutex of any other. */
static bool thread_is_gone(struct ring *ring)
{
    int error = pthread_mutex_trylock(&ring->alive);
    if (error == EOWNERDEAD) {
        pthread_mutex_consistent(&ring->alive);
    } else if (error) {
        return false;
    }
    pthread_mutex_unlock(&ring->alive);
    return true;
}

static void open_reader(size_t index)
{
    struct reader *reader = readers[index] = check_allocated(calloc(1, sizeof *reader));
    void *bytes = mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, session_fd,
                       (off_t)session_ring_offset(index));
    reader->bytes = check_allocated(bytes == MAP_FAILED ? NULL : bytes);
    reader->thread = database_thread(&session->rings[index]);
}

static void close_reader(size_t index)
{
    const struct reader *reader = readers[index];
    uint64_t missing = session->rings[index].n_calls - reader->n_calls;
    if (reader->corrupt && missing && is_plausible(missing)) {
        session->lost += missing;
    } else if (reader->corrupt) {
        session->incomplete++; /* the damage hit a call's end or one of its buffers */
    }
    /* An idle thread keeps its ring mapped long after a detach: give the pages back. */
    madvise((void *)reader->bytes, RING_BYTES, MADV_REMOVE);
    munmap((void *)reader->bytes, RING_BYTES);
    pop_to(readers[index], 0);
    for (size_t depth = 0; depth < MAX_NESTING && readers[index]->rows[depth].id; depth++) {
        free(readers[index]->rows[depth].buffers);
    }
    for (size_t slot = 0; slot < STACK_SLOTS; slot++) {
        free(readers[index]->stacks[slot].frames);
    }
    free(readers[index]);
    readers[index] = NULL;
}

size_t rings_drain(bool last)
{
    size_t fullest = 0;
    session->progress++;
    for (size_t i = 0; i < session->n_rings && i < MAX_RINGS; i++) {
        struct ring *ring = &session->rings[i];
        if (ring->state != RING_LIVE) {
            continue;
        }
        if (!readers[i]) {
            open_reader(i);
        }
        /* This is checked before the drain, so that a dead thread's last records are not missed. */
        bool gone = thread_is_gone(ring);
        size_t bytes = drain(readers[i], ring);
        fullest = bytes > fullest ? bytes : fullest;
        if (gone || last) {
            close_reader(i);
        }
        if (gone) {
            ring->written = ring->read = ring->n_calls = 0;
            ring->state = RING_FREE;
        }
    }
    return fullest;
}
