/* A full table gives up the highest-ranked rule of its largest group. A group is the rules whose
 * values for the table's eviction fields hash alike. Ranks come from the switch, which has the
 * clock and the statistics. */
#include "eviction.h"

#include "flow.h"
#include "flowtable_t.h"
#include "hash.h"
#include "sync.h"
#include "xorshift.h"

struct eviction_group {
    struct hmap_node by_id;
    struct heap_node by_size;
    struct heap rules;
};

void eviction_init(struct eviction *eviction)
{
    *eviction = (struct eviction){.random = XORSHIFT_SEED};
    hmap_init(&eviction->groups_by_id);
    heap_init(&eviction->groups_by_size);
}

static void group_destroy(struct eviction *eviction, struct eviction_group *group)
{
    struct rule *rule = NULL;
    HEAP_FOR_EACH(rule, group_node, &group->rules)
    {
        rule->group = NULL;
    }
    hmap_remove(&eviction->groups_by_id, &group->by_id);
    heap_remove(&eviction->groups_by_size, &group->by_size);
    heap_destroy(&group->rules);
    free(group);
}

static struct eviction_group *largest_group(const struct eviction *eviction)
{
    if (heap_is_empty(&eviction->groups_by_size)) {
        return NULL;
    }
    return CONTAINER_OF(heap_max(&eviction->groups_by_size), struct eviction_group, by_size);
}

void eviction_destroy(struct eviction *eviction)
{
    for (struct eviction_group *group; (group = largest_group(eviction));) {
        group_destroy(eviction, group);
    }
    hmap_destroy(&eviction->groups_by_id);
    heap_destroy(&eviction->groups_by_size);
    free(eviction->fields);
}

/* The low half is random, so that groups of one size take turns. */
static void group_resized(struct eviction *eviction, struct eviction_group *group)
{
    uint64_t size = heap_count(&group->rules);
    heap_change(&eviction->groups_by_size, &group->by_size,
                size << 32 | xorshift(&eviction->random));
}

static uint32_t hash_subfield(const struct mf_subfield *subfield, const struct flow *flow,
                              uint32_t basis)
{
    const struct mf_field *field = subfield->field;
    if (!mf_are_prereqs_ok(field, flow, NULL)) {
        return hash_int(0, basis);
    }
    union mf_value value;
    mf_get_value(field, flow, &value);

    /* The value is big-endian, and bit 0 is its lowest. */
    for (unsigned int bit = 0; bit < field->n_bytes * CHAR_BIT; bit++) {
        if (bit < subfield->ofs || bit >= subfield->ofs + subfield->n_bits) {
            value.b[field->n_bytes - 1 - bit / CHAR_BIT] &= (uint8_t) ~(1U << bit % CHAR_BIT);
        }
    }
    return hash_bytes(&value, field->n_bytes, basis);
}

static struct eviction_group *group_for(struct eviction *eviction, const struct rule *rule)
{
    struct flow flow;
    miniflow_expand(rule->cr.match.flow, &flow);
    uint32_t id = 0;
    for (size_t i = 0; i < eviction->n_fields; i++) {
        id = hash_subfield(&eviction->fields[i], &flow, id);
    }

    struct hmap_node *node = hmap_first_with_hash(&eviction->groups_by_id, id);
    if (node) {
        return CONTAINER_OF(node, struct eviction_group, by_id);
    }
    struct eviction_group *group = xmalloc(sizeof *group);
    heap_init(&group->rules);
    hmap_insert(&eviction->groups_by_id, &group->by_id, id);
    heap_insert(&eviction->groups_by_size, &group->by_size, 0);
    return group;
}

void eviction_leave(struct rule *rule)
{
    struct eviction_group *group = rule->group;
    if (!group) {
        return;
    }
    rule->group = NULL;
    heap_remove(&group->rules, &rule->group_node);
    if (heap_is_empty(&group->rules)) {
        group_destroy(&rule->table->eviction, group);
    } else {
        group_resized(&rule->table->eviction, group);
    }
}

static bool subfield_is_valid(const struct ft_subfield *subfield)
{
    return subfield->field < MFF_N_IDS &&
           (unsigned int)subfield->offset + subfield->n_bits <= mf_from_id(subfield->field)->n_bits;
}

int64_t ft_eviction_configure(ft_bridge_t bridge, uint32_t table_id, const void *fields,
                              size_t fields_size)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    const struct ft_subfield *given = fields;
    size_t count = fields_size / sizeof *given;
    if (fields_size % sizeof *given || (count && !given)) {
        return FT_BAD_ARGUMENT;
    }
    for (size_t i = 0; i < count; i++) {
        if (!subfield_is_valid(&given[i])) {
            return FT_BAD_ARGUMENT;
        }
    }

    struct eviction *eviction = &table->eviction;
    eviction_destroy(eviction);
    eviction_init(eviction);
    eviction->fields = xcalloc(count, sizeof *eviction->fields);
    eviction->n_fields = count;
    for (size_t i = 0; i < count; i++) {
        eviction->fields[i] = (struct mf_subfield){
            .field = mf_from_id(given[i].field),
            .ofs = given[i].offset,
            .n_bits = given[i].n_bits,
        };
    }
    return FT_OK;
}

int64_t ft_eviction_add(ft_rule_t rule, uint64_t rank)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (found->group) {
        heap_change(&found->group->rules, &found->group_node, rank);
    } else {
        found->group = group_for(&found->table->eviction, found);
        heap_insert(&found->group->rules, &found->group_node, rank);
        group_resized(&found->table->eviction, found->group);
    }
    return FT_OK;
}

int64_t ft_eviction_remove(ft_rule_t rule)
{
    WRITE_SCOPE;
    struct rule *found = rule_find(rule);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    eviction_leave(found);
    return FT_OK;
}

ft_rule_t ft_eviction_choose(ft_bridge_t bridge, uint32_t table_id)
{
    WRITE_SCOPE; /* It changes nothing, but a heap cannot be read beside a writer. */
    const struct table *table = table_find(bridge, table_id);
    const struct eviction_group *group = table ? largest_group(&table->eviction) : NULL;
    if (!group) {
        return 0;
    }
    return CONTAINER_OF(heap_max(&group->rules), struct rule, group_node)->object.handle;
}
