/* Reads the arguments in a marshalling struct, guided by the layout that
 * marshalling/packed_layout.py writes. */
#ifndef CALLFOLD_EDL_LAYOUT_H
#define CALLFOLD_EDL_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <wchar.h>

enum { EDL_SIGNED = 1, EDL_IN = 2, EDL_OUT = 4, EDL_LIST = 8, EDL_STRING = 16, EDL_POINTER = 32 };
/* This flag marks a buffer that only the hints describe. No bridge checks it, copies it or zeroes
 * it, so a call's success does not prove that the buffer can be read. */
enum { EDL_UNCHECKED = 64 };
enum { EDL_MAX_MS_BYTES = 4096 };
#define EDL_NO_ERRNO UINT32_MAX

/* The value of an EDL's size= or count= attribute: a number, or the value of another parameter. */
struct edl_extent {
    uint64_t number;
    uint32_t is_parameter;
    uint32_t parameter;
};

struct edl_field {
    uint32_t offset;
    uint32_t width;
    uint32_t flags;
    uint32_t length_offset; /* for an ECall's string, where the struct holds its length */
    struct edl_extent size, count;
};

struct edl_call {
    uint32_t ms_size; /* 0 if the call has no struct, or its layout is unknown */
    uint32_t result_size;
    uint32_t errno_offset;
    uint32_t first_field;
    uint32_t n_fields;
    uint32_t n_buffers;
};

/* `calls` has the ECalls and then the OCalls. The edl_fields of all the calls follow it in
 * memory. */
struct edl_layout {
    uint32_t n_ecalls, n_ocalls;
    struct edl_call calls[];
};

static inline const struct edl_call *edl_find(const struct edl_layout *layout, bool is_ocall,
                                              uint32_t id)
{
    if (id >= (is_ocall ? layout->n_ocalls : layout->n_ecalls)) {
        return NULL;
    }
    return &layout->calls[is_ocall ? layout->n_ecalls + id : id];
}

static inline const struct edl_field *edl_fields(const struct edl_layout *layout,
                                                 const struct edl_call *call)
{
    const void *fields = &layout->calls[layout->n_ecalls + layout->n_ocalls];
    return (const struct edl_field *)fields + call->first_field;
}

static inline bool edl_is_buffer(const struct edl_field *field)
{
    return field->flags & (EDL_IN | EDL_OUT);
}

/* Returns a field's value, zero-extended. Of a wider field, it returns the first eight bytes. */
static inline uint64_t edl_bits(const struct edl_field *field, const void *ms)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)ms + field->offset, field->width < 8 ? field->width : 8);
    return bits;
}

static inline void *edl_pointer(const struct edl_field *field, const void *ms)
{
    void *pointer;
    memcpy(&pointer, (const char *)ms + field->offset, sizeof pointer);
    return pointer;
}

/* Returns an extent as the bridge sees it, converted to size_t. So a negative extent is huge. */
static inline uint64_t edl_extent(const struct edl_field *fields, const struct edl_extent *extent,
                                  const void *ms)
{
    if (!extent->is_parameter) {
        return extent->number;
    }
    const struct edl_field *field = &fields[extent->parameter];
    uint64_t bits = edl_bits(field, ms);
    if ((field->flags & EDL_SIGNED) && field->width < 8) {
        uint64_t sign = UINT64_C(1) << (8 * field->width - 1);
        bits = (bits ^ sign) - sign;
    }
    return bits;
}

/* Returns whether the field is a string whose length is not in the struct, so that only its
 * terminator tells the length. That is so for an OCall's string and for an unchecked string. */
static inline bool edl_is_unmeasured(const struct edl_field *field)
{
    return (field->flags & EDL_STRING) && !field->length_offset;
}

/* Returns a buffer's size in bytes: 0 for a null pointer, and UINT64_MAX on overflow. It reads the
 * buffer itself only for an unmeasured string. */
static inline uint64_t edl_buffer_size(const struct edl_field *fields,
                                       const struct edl_field *field, const void *ms)
{
    const void *data = edl_pointer(field, ms);
    uint64_t bytes;
    if (!data) {
        return 0;
    }
    if (edl_is_unmeasured(field)) {
        return field->size.number == 1 ? strlen(data) + 1 : (wcslen(data) + 1) * sizeof(wchar_t);
    }
    if (field->flags & EDL_STRING) {
        memcpy(&bytes, (const char *)ms + field->length_offset, sizeof bytes);
        return bytes;
    }
    bool overflow = __builtin_mul_overflow(edl_extent(fields, &field->size, ms),
                                           edl_extent(fields, &field->count, ms), &bytes);
    return overflow ? UINT64_MAX : bytes;
}

#endif
