/* The steps that the ECalls on one rule share with those on many. All are for writers. */
#pragma once

#include "objects.h"

struct conjunctions {
    struct cls_conjunction *clauses; /* The caller frees them. */
    size_t count;
};

/* rules.c */
bool conjunctions_parse(struct conjunctions *parsed, const void *packed, size_t size);
struct rule *rule_create(struct table *table, const struct cls_rule *model);
/* For a new rule that is identical to no live one, and a version that is in range. */
void rule_insert(struct rule *rule, ovs_version_t version, const struct conjunctions *conjunctions);
int64_t rule_make_invisible(struct rule *rule, ovs_version_t version);
int64_t rule_remove(struct rule *rule);
int64_t rule_destroy(struct rule *rule);

/* eviction.c */
void eviction_join(struct rule *rule, uint64_t rank);
struct rule *eviction_victim(const struct table *table);

/* search.c */
const struct table *tables_find(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables);
