/* Lets the analyzer see that a call's argument came from a list, without storing the list.
 *
 * The trace holds only a keyed hash of each element, and the key dies with the session. So only the
 * collector can tell that an element equals a later argument. It stores the value of just those
 * elements, which the trace holds anyway as arguments. */
#include "collector.h"
#include "siphash.h"

enum { MAX_REMEMBERED = 1 << 20 };

static struct map listed; /* maps an element's hash to whether its value has been stored */

void elements_remember(const struct buffer_record *record)
{
    if (listed.size > MAX_REMEMBERED) {
        map_clear(&listed);
    }
    for (uint32_t i = 0; i < record->n_hashes; i++) {
        map_at(&listed, record->rest[i], 0);
    }
}

void elements_reveal(const struct row *row)
{
    if (!listed.size || !row->layout) {
        return;
    }
    const struct edl_field *fields = row->fields;
    for (const struct edl_field *field = fields; field < fields + row->layout->n_fields; field++) {
        if (edl_is_buffer(field) || field->width > 8) {
            continue;
        }
        uint64_t value = edl_bits(field, row->arguments);
        uint64_t hash = siphash(session->hash_key, &value, sizeof value);
        int64_t *revealed = map_find(&listed, hash, 0);
        if (revealed && !*revealed) {
            *revealed = true;
            database_element(hash, value);
        }
    }
}
