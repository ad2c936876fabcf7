/* Reads, copies and fills in a call's marshalling struct. */
#include "../common/zeroes.h"
#include "engine.h"

enum { MAX_BUFFER_BYTES = 1 << 20, ALIGNMENT = 16 };

#define EACH_FIELD(field, call)                                                                    \
    (const struct edl_field *(field) = (call)->fields;                                             \
     (field) < (call)->fields + (call)->layout->n_fields; (field)++)

static size_t rounded(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

static size_t size_of(const struct call *call, const struct edl_field *field)
{
    return edl_is_buffer(field) ? edl_buffer_size(call->fields, field, call->ms) : 0;
}

struct call call_of(const struct fold *fold, int id, void *ms)
{
    const struct fold_plan *plan = fold->setup.plan;
    const struct fold_rule *rules = FOLD_ITEMS(plan, plan->rules);
    const struct edl_call *layout = edl_find(fold->layout, false, (uint32_t)id);
    if (!layout || (layout->ms_size && !ms)) {
        return (struct call){.id = id, .rule = &rules[plan->rules.n - 1], .ms = ms};
    }
    return (struct call){id, &rules[id], layout, edl_fields(fold->layout, layout), ms};
}

int64_t call_number(const struct call *call, uint64_t column)
{
    struct edl_field result = {.width = call->layout->result_size,
                               .flags = call->rule->flags & FOLD_SIGNED_RESULT ? EDL_SIGNED : 0};
    const struct edl_field *field = column == FOLD_RESULT ? &result : &call->fields[column - 1];
    struct edl_extent itself = {.is_parameter = true};
    return field->width ? (int64_t)edl_extent(field, &itself, call->ms) : 0;
}

void call_set_result(const struct call *call, uint64_t result)
{
    if (call->layout->result_size) {
        memcpy(call->ms, &result, call->layout->result_size);
    }
}

/* A size that the bridge would refuse, or that is too large to be worth a copy, counts too. */
bool call_is_opaque(const struct fold *fold, const struct call *call)
{
    const uint64_t *pointers = FOLD_ITEMS(fold->setup.plan, call->rule->opaque);
    for (size_t i = 0; i < call->rule->opaque.n; i++) {
        if (call_number(call, pointers[i])) {
            return true;
        }
    }
    for
        EACH_FIELD(field, call)
        {
            if (size_of(call, field) > MAX_BUFFER_BYTES) {
                return true;
            }
        }
    return false;
}

size_t call_words(const struct call *call, uint64_t words[HOTCALL_MAX_ARGUMENTS])
{
    size_t n = 0;
    for
        EACH_FIELD(field, call)
        {
            const char *ms = call->ms;
            words[n++] = field->width > 8
                             ? (uintptr_t)(ms + field->offset)
                             : (uint64_t)call_number(call, 1 + (size_t)(field - call->fields));
            if (field->length_offset) {
                memcpy(&words[n++], ms + field->length_offset, sizeof *words);
            }
        }
    return n;
}

/* In whole words. */
static bool append(struct bytes *bytes, const void *data, size_t size)
{
    size_t at = bytes->size;
    if (!bytes_resize(bytes, at + rounded(size, 8))) {
        return false;
    }
    if (size) {
        memset(bytes->data + bytes->size - 8, 0, 8);
        memcpy(bytes->data + at, data, size);
    }
    return true;
}

/* A word for each parameter, and then whatever did not fit in one. */
bool call_key(const struct call *call, struct bytes *key)
{
    bool ok = bytes_resize(key, call->layout->n_fields * sizeof(int64_t));
    for (size_t i = 0; ok && i < call->layout->n_fields; i++) {
        const struct edl_field *field = &call->fields[i];
        int64_t word = call_number(call, 1 + i);
        if (edl_is_buffer(field)) {
            word = word ? (int64_t)size_of(call, field) : -1;
        }
        memcpy(key->data + i * sizeof word, &word, sizeof word);
        if (field->flags & EDL_IN) {
            ok = append(key, edl_pointer(field, call->ms), size_of(call, field));
        } else if (field->width > 8) {
            ok = append(key, (const char *)call->ms + field->offset, field->width);
        }
    }
    return ok;
}

/* The result, and then each output buffer after its length. */
bool call_save_outputs(const struct call *call, struct bytes *value)
{
    value->size = 0;
    bool ok = append(value, call->ms, call->layout->result_size);
    for
        EACH_FIELD(field, call)
        {
            if (ok && field->flags & EDL_OUT) {
                const unsigned char *data = edl_pointer(field, call->ms);
                size_t used = without_last_zeroes(data, size_of(call, field));
                ok = append(value, &used, sizeof used) && append(value, data, used);
            }
        }
    return ok;
}

void call_restore_outputs(const struct call *call, const unsigned char *value)
{
    if (call->layout->result_size) {
        memcpy(call->ms, value, call->layout->result_size);
    }
    value += rounded(call->layout->result_size, 8);
    for
        EACH_FIELD(field, call)
        {
            if (field->flags & EDL_OUT) {
                size_t used, size = size_of(call, field);
                memcpy(&used, value, sizeof used);
                if (size) {
                    void *rest = mempcpy(edl_pointer(field, call->ms), value + sizeof used, used);
                    memset(rest, 0, size - used);
                }
                value += sizeof used + rounded(used, 8);
            }
        }
}

struct queued *call_copy(const struct call *call)
{
    size_t head = rounded(sizeof(struct queued), ALIGNMENT);
    size_t at = head + rounded(call->layout->ms_size, ALIGNMENT), total = at;
    for
        EACH_FIELD(field, call)
        {
            total += rounded(size_of(call, field), ALIGNMENT);
        }
    struct queued *copy = malloc(total);
    if (!copy) {
        return NULL;
    }
    *copy = (struct queued){.call = *call};
    if (call->layout->ms_size) {
        copy->call.ms = memcpy((char *)copy + head, call->ms, call->layout->ms_size);
    }
    for
        EACH_FIELD(field, call)
        {
            size_t size = size_of(call, field);
            if (size) {
                void *data = memcpy((char *)copy + at, edl_pointer(field, call->ms), size);
                memcpy((char *)copy + head + field->offset, &data, sizeof data);
                at += rounded(size, ALIGNMENT);
            }
        }
    return copy;
}
