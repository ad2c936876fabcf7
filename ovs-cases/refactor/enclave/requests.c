/* The ECalls of requests.edl. Each takes the writers' lock once, and finds each rule once. */
#include "selection.h"

#include "flowtable_t.h"
#include "sync.h"
#include "target.h"

/* Returns an enum ft_outcome, and the rule that has to go. */
static int64_t make_way(const struct table *table, const struct cls_rule *cr, ovs_version_t version,
                        uint32_t options, struct rule **ousted)
{
    const struct cls_rule *same = classifier_find_rule_exactly(&table->cls, cr, OVS_VERSION_MAX);
    if (same) {
        *ousted = CONTAINER_OF(same, struct rule, cr);
        return FT_REPLACED;
    }
    if (options & FT_CHECK_OVERLAP && classifier_rule_overlaps(&table->cls, cr, version)) {
        return FT_OVERLAPS;
    }
    if (table->n_flows < table->max_flows) {
        return FT_ADDED;
    }
    *ousted = options & FT_MAY_EVICT ? eviction_victim(table) : NULL;
    return *ousted ? FT_EVICTED : FT_TABLE_FULL;
}

static int64_t add(struct table *table, const struct cls_rule *cr, ovs_version_t version,
                   uint32_t options, uint64_t rank, const struct conjunctions *conjunctions,
                   ft_rule_t *answers)
{
    struct rule *ousted = NULL;
    int64_t outcome = make_way(table, cr, version, options, &ousted);
    if (outcome == FT_OVERLAPS || outcome == FT_TABLE_FULL) {
        return outcome;
    }
    struct rule *rule = rule_create(table, cr);
    if (!rule) {
        return FT_NO_ROOM;
    }
    int64_t status = ousted ? retire(ousted, version) : FT_OK;
    if (status != FT_OK) {
        rule_destroy(rule);
        return status;
    }
    rule_insert(rule, version, conjunctions);
    if (options & FT_RANKED) {
        eviction_join(rule, rank);
    }
    answer(&answers[0], rule);
    answer(&answers[1], ousted);
    return outcome;
}

int64_t ft_request_add(ft_bridge_t bridge, uint32_t table_id, uint64_t version, const void *match,
                       size_t match_size, int32_t priority, uint32_t options, uint64_t rank,
                       const void *conjunctions, size_t conjunctions_size, ft_rule_t *answers,
                       size_t capacity)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    struct target target;
    struct conjunctions parsed;
    if (version > OVS_VERSION_MAX || !can_answer(answers, capacity, 2) ||
        !target_parse(&target, match, match_size, priority) ||
        !conjunctions_parse(&parsed, conjunctions, conjunctions_size)) {
        return FT_BAD_ARGUMENT;
    }
    int64_t outcome = add(table, &target.cr, version, options, rank, &parsed, answers);
    free(parsed.clauses);
    return outcome;
}

int64_t ft_request_delete(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables,
                          uint64_t version, const void *match, size_t match_size, int32_t priority,
                          ft_rule_t *answers, size_t capacity)
{
    WRITE_SCOPE;
    SELECTION(old);
    int64_t status =
        select_matching(&old, bridge, first_table, n_tables, match, match_size, priority);
    if (status == FT_OK && !can_answer(answers, capacity, old.count)) {
        status = FT_BAD_ARGUMENT;
    }
    for (size_t i = 0; i < old.count && status == FT_OK; i++) {
        status = retire(old.rules[i], version);
        answer(&answers[i], old.rules[i]);
    }
    return status == FT_OK ? (int64_t)old.count : status;
}

static int64_t replace(const struct selection *old, ovs_version_t version, const void *conjunctions,
                       size_t conjunctions_size, ft_rule_t *answers, size_t capacity)
{
    struct conjunctions parsed;
    if (!can_answer(answers, capacity, 2 * old->count) ||
        !conjunctions_parse(&parsed, conjunctions, conjunctions_size)) {
        return FT_BAD_ARGUMENT;
    }
    /* All the copies come first, so that a lack of room leaves the tables as they were. */
    SELECTION(copies);
    copies.rules = xmalloc(old->count * sizeof(struct rule *));
    int64_t status = FT_OK;
    while (copies.count < old->count && status == FT_OK) {
        const struct rule *model = old->rules[copies.count];
        struct rule *copy = rule_create(model->table, &model->cr);
        if (copy) {
            copies.rules[copies.count++] = copy;
        } else {
            status = FT_NO_ROOM;
        }
    }
    for (size_t i = 0; i < copies.count; i++) {
        status = status == FT_OK ? retire(old->rules[i], version) : status;
        if (status == FT_OK) {
            rule_insert(copies.rules[i], version, &parsed);
            answer(&answers[i], old->rules[i]);
            answer(&answers[old->count + i], copies.rules[i]);
        } else {
            rule_destroy(copies.rules[i]);
        }
    }
    free(parsed.clauses);
    return status == FT_OK ? (int64_t)old->count : status;
}

int64_t ft_request_modify(ft_bridge_t bridge, uint32_t first_table, uint32_t n_tables,
                          uint64_t version, const void *match, size_t match_size, int32_t priority,
                          const void *conjunctions, size_t conjunctions_size, ft_rule_t *answers,
                          size_t capacity)
{
    WRITE_SCOPE;
    SELECTION(old);
    int64_t status =
        select_matching(&old, bridge, first_table, n_tables, match, match_size, priority);
    return status == FT_OK
               ? replace(&old, version, conjunctions, conjunctions_size, answers, capacity)
               : status;
}

int64_t ft_rules_replace(const ft_rule_t *rules, size_t n, uint64_t version,
                         const void *conjunctions, size_t conjunctions_size, ft_rule_t *answers,
                         size_t capacity)
{
    WRITE_SCOPE;
    SELECTION(old);
    int64_t status = select_listed(&old, rules, n);
    return status == FT_OK
               ? replace(&old, version, conjunctions, conjunctions_size, answers, capacity)
               : status;
}

int64_t ft_request_configure(ft_bridge_t bridge, uint32_t table_id, uint64_t version,
                             const uint32_t *fields, size_t n_fields, uint32_t max_flows,
                             uint32_t may_evict, ft_rule_t *answers, size_t capacity)
{
    int64_t status = ft_table_set_prefix_fields(bridge, table_id, fields, n_fields);
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table || status != FT_OK) {
        return table ? status : FT_BAD_HANDLE;
    }
    table->max_flows = max_flows;
    size_t excess = may_evict && table->n_flows > max_flows ? table->n_flows - max_flows : 0;
    if (!can_answer(answers, capacity, excess)) {
        return FT_BAD_ARGUMENT;
    }
    size_t count = 0;
    for (struct rule *rule; count < excess && status == FT_OK && (rule = eviction_victim(table));) {
        status = retire(rule, version);
        answer(&answers[count++], rule);
    }
    return status == FT_OK ? (int64_t)count : status;
}
