/* A match and a priority that came from outside, checked, in the form that the classifier takes. */
#pragma once

#include <config.h>

#include "classifier.h"
#include "flow.h"
#include "flowtable_types.h"

/* `cr` points into `words`: a target owns no memory and must not be copied. */
struct target {
    struct cls_rule cr;
    uint64_t words[FT_MATCH_MAX_SIZE / sizeof(uint64_t)];
};

/* Returns false if the match is malformed, or the priority negative. */
bool target_parse(struct target *target, const void *match, size_t size, int32_t priority);

/* The size of a match's two miniflows, which lie one after the other. */
static inline size_t match_size_of(const struct minimatch *match)
{
    return 2 * (sizeof *match->flow + MINIFLOW_VALUES_SIZE(miniflow_n_values(match->flow)));
}
