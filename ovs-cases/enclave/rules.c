/* ECalls on one rule: its life, and its properties. */
#include "objects.h"

#include "eviction.h"
#include "flowtable_t.h"
#include "sync.h"
#include "target.h"

enum {
    /* What a rule takes if it has a subtable to itself, besides the copies of its match. */
    RULE_CHARGE = 1024,
    MATCH_COPIES = 3,
    MIN_CLAUSES = 2,
    MAX_CLAUSES = 64,
};

static ft_rule_t rule_create(struct table *table, const struct cls_rule *model)
{
    size_t charge = RULE_CHARGE + MATCH_COPIES * match_size_of(&model->match);
    /* A bridge keeps its internal rules in its last table. */
    bool internal = table == &table->bridge->tables[table->bridge->n_tables - 1];
    if (!objects_have_room(charge, internal)) {
        return 0;
    }
    struct rule *rule = xzalloc(sizeof *rule);
    rule->table = table;
    rule->state = RULE_NEW;
    cls_rule_clone(&rule->cr, model);
    table->bridge->n_rules++;
    return object_add(&rule->object, OBJECT_RULE, charge);
}

ft_rule_t ft_rule_create(ft_bridge_t bridge, uint32_t table_id, const void *match,
                         size_t match_size, int32_t priority)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    struct target target;
    if (!table || !target_parse(&target, match, match_size, priority)) {
        return 0;
    }
    return rule_create(table, &target.cr);
}

ft_rule_t ft_rule_clone(ft_rule_t rule)
{
    WRITE_SCOPE;
    const struct rule *found = rule_find(rule);
    return found ? rule_create(found->table, &found->cr) : 0;
}

static bool conjunctions_parse(struct cls_conjunction *parsed, const struct ft_conjunction *given,
                               size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (given[i].n_clauses < MIN_CLAUSES || given[i].n_clauses > MAX_CLAUSES ||
            given[i].clause >= given[i].n_clauses) {
            return false;
        }
        parsed[i].id = given[i].id;
        parsed[i].clause = (uint8_t)given[i].clause;
        parsed[i].n_clauses = (uint8_t)given[i].n_clauses;
    }
    return true;
}

int64_t ft_rule_insert(ft_rule_t rule, uint64_t version, const void *conjunctions,
                       size_t conjunctions_size)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (version > OVS_VERSION_MAX || conjunctions_size % sizeof(struct ft_conjunction) ||
        (conjunctions_size && !conjunctions)) {
        return FT_BAD_ARGUMENT;
    }
    struct classifier *cls = &found->table->cls;
    if (found->state != RULE_NEW ||
        classifier_find_rule_exactly(cls, &found->cr, OVS_VERSION_MAX)) {
        return FT_BAD_STATE;
    }

    size_t count = conjunctions_size / sizeof(struct ft_conjunction);
    struct cls_conjunction *parsed = count ? xcalloc(count, sizeof *parsed) : NULL;
    bool valid = conjunctions_parse(parsed, conjunctions, count);
    if (valid) {
        classifier_insert(cls, &found->cr, version, parsed, count);
        object_charge(&found->object, conjunctions_size);
        found->state = RULE_LIVE;
        found->first_version = version;
        found->table->n_flows++;
    }
    free(parsed);
    return valid ? FT_OK : FT_BAD_ARGUMENT;
}

int64_t ft_rule_make_invisible(ft_rule_t rule, uint64_t version)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (found->state != RULE_LIVE) {
        return FT_BAD_STATE;
    }
    if (version < found->first_version || version > OVS_VERSION_MAX) {
        return FT_BAD_ARGUMENT;
    }
    cls_rule_make_invisible_in_version(&found->cr, version);
    found->state = RULE_DYING;
    found->table->n_flows--;
    return FT_OK;
}

int64_t ft_rule_restore_visibility(ft_rule_t rule)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (found->state != RULE_DYING) {
        return FT_BAD_STATE;
    }
    cls_rule_restore_visibility(&found->cr);
    found->state = RULE_LIVE;
    found->table->n_flows++;
    return FT_OK;
}

static bool is_in_classifier(const struct rule *rule)
{
    return rule->state == RULE_LIVE || rule->state == RULE_DYING;
}

int64_t ft_rule_remove(ft_rule_t rule)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (!is_in_classifier(found)) {
        return FT_BAD_STATE;
    }
    classifier_remove_assert(&found->table->cls, &found->cr);
    if (found->state == RULE_LIVE) {
        found->table->n_flows--;
    }
    found->state = RULE_REMOVED;
    return FT_OK;
}

static void rule_free(struct rule *rule)
{
    cls_rule_destroy(&rule->cr);
    free(rule);
}

int64_t ft_rule_destroy(ft_rule_t rule)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (is_in_classifier(found)) {
        return FT_BAD_STATE;
    }
    eviction_leave(found);
    found->table->bridge->n_rules--;
    object_remove(&found->object);
    ovsrcu_postpone(rule_free, found);
    return FT_OK;
}

int64_t ft_rule_get_match(ft_rule_t rule, void *match, size_t capacity)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    size_t size = match_size_of(&found->cr.match);
    if (!match || capacity < size) {
        return FT_BAD_ARGUMENT;
    }
    memcpy(match, found->cr.match.flow, size);
    return (int64_t)size;
}

int64_t ft_rule_get_priority(ft_rule_t rule)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    return found ? found->cr.priority : FT_BAD_HANDLE;
}

/* OpenFlow has 16 bits for a priority, so a higher one marks a rule of the switch's own. */
int64_t ft_rule_is_hidden(ft_rule_t rule)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    return found ? found->cr.priority > UINT16_MAX : FT_BAD_HANDLE;
}

int64_t ft_rule_is_table_miss(ft_rule_t rule)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    return found ? found->cr.priority == 0 && cls_rule_is_catchall(&found->cr) : FT_BAD_HANDLE;
}

int64_t ft_rule_is_visible(ft_rule_t rule, uint64_t version)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    return found ? cls_rule_visible_in_version(&found->cr, version) : FT_BAD_HANDLE;
}

int64_t ft_rule_is_loose_match(ft_rule_t rule, const void *match, size_t match_size)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    struct target target;
    if (!target_parse(&target, match, match_size, 0)) {
        return FT_BAD_ARGUMENT;
    }
    return cls_rule_is_loose_match(&found->cr, &target.cr.match);
}

int64_t ft_rule_is_strict_match(ft_rule_t rule, const void *match, size_t match_size,
                                int32_t priority)
{
    READ_SCOPE;
    const struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    struct target target;
    if (!target_parse(&target, match, match_size, priority)) {
        return FT_BAD_ARGUMENT;
    }
    return cls_rule_equal(&found->cr, &target.cr);
}
