/* Records the buffers of a call: size, used length, keyed hashes and, if asked, the bytes.
 *
 * The bridge may refuse a bad pointer without touching it, so the tracer must not fault on one
 * either. An ECall's input is therefore read only after the bridge has accepted it, unless the call
 * is about to overwrite it. Until then the input is "pending". */
#include "preload.h"
#include "siphash.h"

/* Returns the size without trailing zero bytes. */
static size_t used_length(const unsigned char *bytes, size_t size)
{
    for (uint64_t word; size >= 8; size -= 8) {
        memcpy(&word, bytes + size - 8, 8);
        if (word) {
            break;
        }
    }
    while (size && !bytes[size - 1]) {
        size--;
    }
    return size;
}

static void capture(struct thread *self, struct call *call, uint32_t index, bool after, bool proven)
{
    const struct edl_field *fields = call->fields;
    const struct edl_field *field = &fields[index];
    const unsigned char *bytes = edl_pointer(field, call->ms);
    proven &= !(field->flags & EDL_UNCHECKED);
    if (!bytes || (edl_is_unmeasured(field) &&
                   !memory_has_string(self, (const char *)bytes, field->size.number, proven))) {
        return;
    }
    size_t size = edl_buffer_size(fields, field, call->ms);
    if (!memory_readable(self, bytes, size, proven)) {
        return;
    }
    size_t used = used_length(bytes, size);
    bool has_payload = self->session->payloads && used <= MAX_PAYLOAD_BYTES;

    /* Only elements as wide as an id or a handle get a hash each, because hashes of single bytes
     * would spell out text. */
    size_t width = edl_extent(fields, &field->size, call->ms), n_hashes = 0;
    bool is_followed = (field->flags & EDL_LIST) || (after && size == width);
    if (!has_payload && is_followed && (width == 4 || width == 8)) {
        n_hashes = (used + width - 1) / width;
        n_hashes = n_hashes < MAX_ELEMENT_HASHES ? n_hashes : MAX_ELEMENT_HASHES;
    }
    size_t extra = has_payload ? record_padded(used) : 8 * n_hashes;
    struct buffer_record *record = ring_reserve(self, RECORD_BUFFER, sizeof *record + extra, false);
    if (!record) {
        call->incomplete = true;
        return;
    }
    record->head.depth = call->level;
    record->parameter = (uint16_t)index;
    record->after = after;
    record->has_payload = has_payload;
    record->n_hashes = (uint32_t)n_hashes;
    record->size = size;
    record->used = used;
    record->hash = siphash(self->session->hash_key, bytes, used);
    for (size_t i = 0; i < n_hashes; i++) {
        uint64_t element = 0;
        memcpy(&element, bytes + i * width, width);
        record->rest[i] = siphash(self->session->hash_key, &element, sizeof element);
    }
    if (has_payload && used) {
        record->rest[extra / 8 - 1] = 0;
        memcpy(record->rest, bytes, used);
    }
    ring_publish(self, &record->head);
}

/* Returns whether an input is read before the call. It must be if an output overlaps it, and it
 * safely can be if it is an OCall's or lies on the stack. No bridge checks an unchecked pointer, so
 * nothing is gained by reading that later. */
static bool is_read_early(const struct thread *self, const struct call *call,
                          const struct edl_field *fields, const struct edl_field *input)
{
    if (call->is_ocall || (input->flags & EDL_UNCHECKED)) {
        return true;
    }
    uintptr_t start = edl_bits(input, call->ms);
    size_t size = edl_buffer_size(fields, input, call->ms);
    for (const struct edl_field *other = fields; other < fields + call->layout->n_fields; other++) {
        uintptr_t other_start = edl_bits(other, call->ms);
        if ((other->flags & EDL_OUT) && !edl_is_unmeasured(other) &&
            (other_start - start < size ||
             start - other_start < edl_buffer_size(fields, other, call->ms))) {
            return true;
        }
    }
    return memory_on_stack(self, (const void *)start, size);
}

void buffers_before(struct thread *self, struct call *call)
{
    const struct edl_field *fields = call->fields;
    for (uint32_t i = 0; i < call->layout->n_fields; i++) {
        if (!(fields[i].flags & EDL_IN)) {
            continue;
        }
        if (i >= 64 || is_read_early(self, call, fields, &fields[i])) {
            capture(self, call, i, false, call->is_ocall);
        } else {
            call->pending_inputs |= UINT64_C(1) << i;
        }
    }
}

void buffers_pending(struct thread *self, struct call *call, bool proven)
{
    for (; call->pending_inputs; call->pending_inputs &= call->pending_inputs - 1) {
        capture(self, call, (uint32_t)__builtin_ctzll(call->pending_inputs), false, proven);
    }
}

void buffers_after(struct thread *self, struct call *call)
{
    const struct edl_field *fields = call->fields;
    buffers_pending(self, call, true);
    for (uint32_t i = 0; i < call->layout->n_fields; i++) {
        if (fields[i].flags & EDL_OUT) {
            capture(self, call, i, true, true);
        }
    }
}
