#include <config.h>

#include "flowtable-private.h"
#include "flowtable-requests.h"

/* What a table was last configured with. */
struct settings {
    uint32_t fields[CLS_MAX_TRIES];
    uint32_t n_fields, max_flows;
    bool is_known;
};

struct bridge_settings {
    struct hmap_node node;
    ft_bridge_t bridge;
    struct settings tables[UINT8_MAX];
};

/* ofproto_mutex guards these. */
static struct hmap all_settings = HMAP_INITIALIZER(&all_settings);
static ft_rule_t *scratch;
static size_t capacity;

/* Makes room in `scratch` for any list or answer: at the most, two handles for each rule. */
static void reserve(void)
{
    size_t needed = 2 * (bindings_count() + 1);
    if (needed > capacity) {
        free(scratch);
        capacity = 2 * needed;
        scratch = xmalloc(capacity * sizeof *scratch);
    }
}

static const ft_rule_t *handles_of(struct rule *const *rules, size_t n)
{
    reserve();
    for (size_t i = 0; i < n; i++) {
        scratch[i] = rules[i]->handle;
    }
    return scratch;
}

static void add_answers(struct rule_collection *rules, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        rule_collection_add(rules, rule_of(scratch[i]));
    }
}

enum ft_outcome flowtable_add(const struct ofproto_flow_mod *ofm, unsigned int options,
                              uint64_t rank, struct rule **ousted)
{
    struct rule *rule = ofm->temp_rule;
    ft_rule_t draft = rule->handle, answers[2] = {0};
    const struct minimatch *match = flowtable_draft_match(draft);
    struct ft_conjunction *packed = pack_conjunctions(ofm->conjs, ofm->n_conjs);
    int64_t outcome = 0;
    CHECK_ECALL(ft_request_add(enclave, &outcome, rule->ofproto->bridge, rule->table_id,
                               ofm->version, match->flow, size_of(match), draft_priority(draft),
                               options, rank, packed, ofm->n_conjs * sizeof *packed, answers, 2));
    free(packed);
    if (answers[0]) {
        *CONST_CAST(ft_rule_t *, &rule->handle) = answers[0];
        binding_add(rule, draft_priority(draft) > UINT16_MAX, match->tun_md);
        flowtable_rule_destroy(draft);
    }
    *ousted = rule_of(answers[1]);
    return outcome == FT_NO_ROOM ? FT_TABLE_FULL : (enum ft_outcome)CHECK_RESULT(outcome);
}

void flowtable_delete(const struct oftable *first, unsigned int n_tables,
                      struct ofproto_flow_mod *ofm, bool strict)
{
    const struct minimatch *match = &ofm->criteria.match;
    int64_t count = 0;
    reserve();
    CHECK_ECALL(ft_request_delete(enclave, &count, first->bridge, first->id, n_tables, ofm->version,
                                  match->flow, size_of(match),
                                  strict ? ofm->criteria.priority : FT_LOOSE, scratch, capacity));
    add_answers(&ofm->old_rules, CHECK_RESULT(count));
}

const ft_rule_t *flowtable_modify(const struct oftable *first, unsigned int n_tables,
                                  struct ofproto_flow_mod *ofm, bool strict)
{
    const struct minimatch *match = &ofm->criteria.match;
    struct ft_conjunction *packed = pack_conjunctions(ofm->conjs, ofm->n_conjs);
    int64_t count = 0;
    reserve();
    CHECK_ECALL(ft_request_modify(enclave, &count, first->bridge, first->id, n_tables, ofm->version,
                                  match->flow, size_of(match),
                                  strict ? ofm->criteria.priority : FT_LOOSE, packed,
                                  ofm->n_conjs * sizeof *packed, scratch, capacity));
    free(packed);
    if (count == FT_NO_ROOM) {
        return NULL;
    }
    add_answers(&ofm->old_rules, CHECK_RESULT(count));
    return scratch + count;
}

const ft_rule_t *flowtable_replace(const struct ofproto_flow_mod *ofm)
{
    size_t n = rule_collection_n(&ofm->old_rules);
    const ft_rule_t *handles = handles_of(rule_collection_rules(&ofm->old_rules), n);
    struct ft_conjunction *packed = pack_conjunctions(ofm->conjs, ofm->n_conjs);
    int64_t count = 0;
    CHECK_ECALL(ft_rules_replace(enclave, &count, handles, n, ofm->version, packed,
                                 ofm->n_conjs * sizeof *packed, scratch, capacity));
    free(packed);
    return count == FT_NO_ROOM ? NULL : scratch + CHECK_RESULT(count);
}

void flowtable_retire(const struct rule_collection *rules, ovs_version_t version)
{
    size_t n = rule_collection_n(rules);
    int64_t result = 0;
    if (n) {
        const ft_rule_t *handles = handles_of(rule_collection_rules(rules), n);
        CHECK_ECALL(ft_rules_retire(enclave, &result, handles, n, version));
    }
    CHECK_RESULT(result);
}

void flowtable_rank(const struct rule_collection *rules, const uint64_t *ranks)
{
    size_t n = rule_collection_n(rules);
    const ft_rule_t *handles = handles_of(rule_collection_rules(rules), n);
    int64_t result = 0;
    CHECK_ECALL(ft_rules_rank(enclave, &result, handles, ranks, n));
    CHECK_RESULT(result);
}

void flowtable_remove(struct rule *const *rules, size_t n)
{
    const ft_rule_t *handles = handles_of(rules, n);
    int64_t result = 0;
    CHECK_ECALL(ft_rules_remove(enclave, &result, handles, n));
    CHECK_RESULT(result);
}

static struct bridge_settings *settings_of(ft_bridge_t bridge)
{
    struct bridge_settings *settings = NULL;
    HMAP_FOR_EACH_WITH_HASH(settings, node, (uint32_t)bridge, &all_settings)
    {
        if (settings->bridge == bridge) {
            return settings;
        }
    }
    settings = xzalloc(sizeof *settings);
    settings->bridge = bridge;
    hmap_insert(&all_settings, &settings->node, (uint32_t)bridge);
    return settings;
}

void forget_settings(ft_bridge_t bridge)
{
    ovs_mutex_lock(&ofproto_mutex);
    struct bridge_settings *settings = settings_of(bridge);
    hmap_remove(&all_settings, &settings->node);
    ovs_mutex_unlock(&ofproto_mutex);
    free(settings);
}

void flowtable_configure(const struct oftable *table, const struct ofproto_table_settings *settings,
                         ovs_version_t version, struct rule_collection *evicted)
{
    struct settings *known = &settings_of(table->bridge)->tables[table->id];
    bool same = known->is_known && known->max_flows == settings->max_flows &&
                known->n_fields == settings->n_prefix_fields;
    for (unsigned int i = 0; i < settings->n_prefix_fields; i++) {
        same = same && known->fields[i] == settings->prefix_fields[i];
        known->fields[i] = settings->prefix_fields[i];
    }
    /* A table can be over an old limit, if it had too few rules that could be evicted. */
    if (same && (!table->eviction || settings->max_flows == UINT_MAX)) {
        return;
    }
    known->is_known = true;
    known->n_fields = settings->n_prefix_fields;
    known->max_flows = settings->max_flows;

    int64_t count = 0;
    reserve();
    CHECK_ECALL(ft_request_configure(enclave, &count, table->bridge, table->id, version,
                                     known->fields, known->n_fields, known->max_flows,
                                     table->eviction != 0, scratch, capacity));
    add_answers(evicted, CHECK_RESULT(count));
}
