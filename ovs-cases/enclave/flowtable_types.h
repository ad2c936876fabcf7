/* What the switch and its flow-table enclave agree on, besides flowtable.edl. */
#ifndef FLOWTABLE_TYPES_H
#define FLOWTABLE_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* Handles are issued by the enclave and never reused. 0 is none. */
typedef uint64_t ft_bridge_t;
typedef uint64_t ft_rule_t;

/* Any call that returns int64_t may return one of the negative values, and has then changed
 * nothing. */
enum ft_status {
    FT_OK = 0,
    FT_BAD_HANDLE = -1,   /* No such bridge, table or rule. */
    FT_BAD_ARGUMENT = -2, /* A value is out of range, or a buffer is malformed. */
    FT_BAD_STATE = -3,    /* Not allowed at this point in the rule's or bridge's life. */
};

/* A match travels as a struct minimatch lies in memory: the miniflow of its values, then the
 * miniflow of its masks. Each is a 16-byte map and up to 84 words. */
enum { FT_MATCH_MAX_SIZE = 2 * (16 + 84 * 8) };

/* One clause of a conjunctive match: struct cls_conjunction, without its padding. */
struct ft_conjunction {
    uint32_t id;
    uint16_t clause;
    uint16_t n_clauses;
};

/* Some bits of a field: struct mf_subfield, with an enum mf_field_id in place of its pointer. */
struct ft_subfield {
    uint32_t field;
    uint16_t offset;
    uint16_t n_bits;
};

#endif
