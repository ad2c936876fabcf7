#include "target.h"

BUILD_ASSERT_DECL(FT_MATCH_MAX_SIZE == 2 * (sizeof(struct miniflow) + sizeof(struct flow)));

static bool map_is_valid(struct flowmap map)
{
    /* This member is a pointer, which reading a tunnel option from the match would follow. */
    if (FLOWMAP_HAS_FIELD(&map, tunnel.metadata.tab)) {
        return false;
    }
    for (size_t index = FLOW_U64S; index < FLOWMAP_UNITS * MAP_T_BITS; index++) {
        if (flowmap_is_set(&map, index)) {
            return false;
        }
    }
    return true;
}

bool target_parse(struct target *target, const void *match, size_t size, int32_t priority)
{
    if (!match || size < 2 * sizeof(struct miniflow) || size > sizeof target->words ||
        priority < 0) {
        return false;
    }
    memcpy(target->words, match, size);

    struct minimatch parsed = {.flow = (struct miniflow *)target->words};
    if (!map_is_valid(parsed.flow->map) || size != match_size_of(&parsed)) {
        return false;
    }
    size_t n_values = miniflow_n_values(parsed.flow);
    uint64_t *values = miniflow_values(parsed.flow);
    parsed.mask = (struct minimask *)(values + n_values);
    if (!flowmap_equal(parsed.flow->map, parsed.mask->masks.map)) {
        return false;
    }

    /* The classifier assumes that no word of a mask is zero, and no value has bits outside it. */
    const uint64_t *masks = miniflow_get_values(&parsed.mask->masks);
    for (size_t i = 0; i < n_values; i++) {
        if (!masks[i]) {
            return false;
        }
        values[i] &= masks[i];
    }

    const struct cls_rule cr = {.priority = priority, .match = parsed};
    memcpy(&target->cr, &cr, sizeof cr);
    return true;
}
