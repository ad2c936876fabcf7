/* ECalls that search tables. All are readers. */
#include "objects.h"

#include "flow.h"
#include "flowtable_t.h"
#include "sync.h"
#include "target.h"

ft_rule_t ft_table_lookup(ft_bridge_t bridge, uint32_t table_id, uint64_t version, const void *flow,
                          size_t flow_size, void *wildcards, size_t wildcards_size)
{
    READ_SCOPE;
    const struct table *table = table_find(bridge, table_id);
    if (!table || !flow || flow_size != sizeof(struct flow) ||
        wildcards_size != (wildcards ? sizeof(struct flow_wildcards) : 0)) {
        return 0;
    }
    /* A conjunctive match changes the flow while it is looked up. */
    struct flow packet;
    memcpy(&packet, flow, sizeof packet);
    return rule_handle(classifier_lookup(&table->cls, version, &packet, wildcards));
}

ft_rule_t ft_table_find(ft_bridge_t bridge, uint32_t table_id, uint64_t version, const void *match,
                        size_t match_size, int32_t priority)
{
    READ_SCOPE;
    const struct table *table = table_find(bridge, table_id);
    struct target target;
    if (!table || !target_parse(&target, match, match_size, priority)) {
        return 0;
    }
    return rule_handle(classifier_find_rule_exactly(&table->cls, &target.cr, version));
}

/* Returns the first of `n_tables` consecutive tables, or null unless they all exist. */
static const struct table *tables_find(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables)
{
    const struct table *first = table_find(bridge, first_table);
    return first && n_tables <= first->bridge->n_tables - first_table ? first : NULL;
}

int64_t ft_collect_loose(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables,
                         uint64_t version, const void *match, size_t match_size, ft_rule_t *rules,
                         size_t capacity)
{
    READ_SCOPE;
    const struct table *tables = tables_find(bridge, first_table, n_tables);
    if (!tables) {
        return FT_BAD_HANDLE;
    }
    struct target target;
    if (!target_parse(&target, match, match_size, 0) || (capacity && !rules)) {
        return FT_BAD_ARGUMENT;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < n_tables; i++) {
        const struct rule *rule = NULL;
        CLS_FOR_EACH_TARGET(rule, cr, &tables[i].cls, &target.cr, version)
        {
            if (count < capacity) {
                rules[count] = rule->object.handle;
            }
            count++;
        }
    }
    return (int64_t)count;
}

int64_t ft_collect_strict(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables,
                          uint64_t version, const void *match, size_t match_size, int32_t priority,
                          ft_rule_t *rules, size_t capacity)
{
    READ_SCOPE;
    const struct table *tables = tables_find(bridge, first_table, n_tables);
    if (!tables) {
        return FT_BAD_HANDLE;
    }
    struct target target;
    if (!target_parse(&target, match, match_size, priority) || (capacity && !rules)) {
        return FT_BAD_ARGUMENT;
    }
    size_t count = 0;
    for (uint32_t i = 0; i < n_tables; i++) {
        const struct cls_rule *cr =
            classifier_find_rule_exactly(&tables[i].cls, &target.cr, version);
        if (cr) {
            if (count < capacity) {
                rules[count] = rule_handle(cr);
            }
            count++;
        }
    }
    return (int64_t)count;
}

ft_rule_t ft_rule_find_identical(ft_rule_t rule, uint64_t version)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    if (!found) {
        return 0;
    }
    return rule_handle(classifier_find_rule_exactly(&found->table->cls, &found->cr, version));
}

int64_t ft_rule_overlaps(ft_rule_t rule, uint64_t version)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    return classifier_rule_overlaps(&found->table->cls, &found->cr, version);
}
