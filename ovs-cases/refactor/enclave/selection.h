/* The rules that a request is about, and what is done to all of them. For writers. */
#pragma once

#include "requests_types.h"
#include "steps.h"

struct selection {
    struct rule **rules;
    size_t count;
};

/* Declares one that is freed at the end of the block. */
#define SELECTION(name) struct selection name __attribute__((cleanup(selection_free))) = {0}
void selection_free(struct selection *selection);

/* These return an enum ft_status. */
int64_t select_listed(struct selection *selection, const ft_rule_t *handles, size_t count);
int64_t select_matching(struct selection *selection, ft_bridge_t bridge, uint32_t first_table,
                        uint32_t n_tables, const void *match, size_t match_size, int32_t priority);

/* Makes a rule invisible from `version` on, and takes it out of its eviction group. */
int64_t retire(struct rule *rule, ovs_version_t version);

/* Whether the caller's buffer lies outside the enclave, aligned, with room for `count` handles. */
bool can_answer(const ft_rule_t *answers, size_t capacity, size_t count);

/* Whole words only: a narrower write to untrusted memory could leak stale data. */
static inline void answer(ft_rule_t *slot, const struct rule *rule)
{
    *(volatile ft_rule_t *)slot = rule ? rule->object.handle : 0;
}
