/* These ECalls manage Open vSwitch's bridges (its virtual switches) and their tables' settings. */
#include "objects.h"

#include "eviction.h"
#include "flow.h"
#include "flowtable_t.h"
#include "sync.h"

enum {
    MAX_TABLES = 255,
    TABLE_CHARGE = sizeof(struct table) + 256, /* With its empty vector of subtables. */
};

ft_bridge_t ft_bridge_create(uint32_t n_tables)
{
    WRITE_SCOPE;
    size_t charge = (size_t)n_tables * TABLE_CHARGE;
    if (n_tables < 1 || n_tables > MAX_TABLES || !objects_have_room(charge, true)) {
        return 0;
    }
    struct bridge *bridge = xzalloc(sizeof *bridge + n_tables * sizeof *bridge->tables);
    bridge->n_tables = n_tables;
    for (uint32_t i = 0; i < n_tables; i++) {
        struct table *table = &bridge->tables[i];
        table->bridge = bridge;
        table->max_flows = UINT32_MAX;
        classifier_init(&table->cls, flow_segment_u64s);
        eviction_init(&table->eviction);
    }
    return object_add(&bridge->object, OBJECT_BRIDGE, charge);
}

static void publish(struct table *table)
{
    classifier_publish(&table->cls);
    if (table->deferred) {
        table->deferred = false;
        sync_release_reclaim();
    }
}

static void bridge_free(struct bridge *bridge)
{
    for (uint32_t i = 0; i < bridge->n_tables; i++) {
        eviction_destroy(&bridge->tables[i].eviction);
        classifier_destroy(&bridge->tables[i].cls);
    }
    free(bridge);
}

int64_t ft_bridge_destroy(ft_bridge_t bridge)
{
    WRITE_SCOPE;
    struct bridge *found = bridge_find(bridge);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    if (found->n_rules) {
        return FT_BAD_STATE;
    }
    for (uint32_t i = 0; i < found->n_tables; i++) {
        publish(&found->tables[i]);
    }
    object_remove(&found->object);
    ovsrcu_postpone(bridge_free, found);
    return FT_OK;
}

int64_t ft_bridge_count(ft_bridge_t bridge)
{
    READ_SCOPE;
    const struct bridge *found = bridge_find(bridge);
    if (!found) {
        return FT_BAD_HANDLE;
    }
    int64_t n_flows = 0;
    for (uint32_t i = 0; i < found->n_tables; i++) {
        n_flows += found->tables[i].n_flows;
    }
    return n_flows;
}

int64_t ft_table_set_prefix_fields(ft_bridge_t bridge, uint32_t table_id, const uint32_t *fields,
                                   size_t n_fields)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    if (n_fields > CLS_MAX_TRIES || (n_fields && !fields)) {
        return FT_BAD_ARGUMENT;
    }
    enum mf_field_id ids[CLS_MAX_TRIES] = {0};
    for (size_t i = 0; i < n_fields; i++) {
        if (fields[i] >= MFF_N_IDS) {
            return FT_BAD_ARGUMENT;
        }
        ids[i] = (enum mf_field_id)fields[i];
    }
    classifier_set_prefix_fields(&table->cls, ids, (unsigned int)n_fields);
    return FT_OK;
}

int64_t ft_table_set_max_flows(ft_bridge_t bridge, uint32_t table_id, uint32_t max_flows)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    table->max_flows = max_flows;
    return FT_OK;
}

int64_t ft_table_max_flows(ft_bridge_t bridge, uint32_t table_id)
{
    READ_SCOPE;
    const struct table *table = table_find(bridge, table_id);
    return table ? (int64_t)table->max_flows : FT_BAD_HANDLE;
}

int64_t ft_table_count(ft_bridge_t bridge, uint32_t table_id)
{
    READ_SCOPE;
    const struct table *table = table_find(bridge, table_id);
    return table ? (int64_t)table->n_flows : FT_BAD_HANDLE;
}

int64_t ft_table_is_full(ft_bridge_t bridge, uint32_t table_id)
{
    READ_SCOPE;
    const struct table *table = table_find(bridge, table_id);
    return table ? table->n_flows >= table->max_flows : FT_BAD_HANDLE;
}

int64_t ft_table_defer(ft_bridge_t bridge, uint32_t table_id)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    classifier_defer(&table->cls);
    if (!table->deferred) {
        /* A subtable that is removed now stays in the readers' vector until it is published. In
         * the switch no grace period can end that soon; here one may end with every ECall. */
        table->deferred = true;
        sync_hold_reclaim();
    }
    return FT_OK;
}

int64_t ft_table_publish(ft_bridge_t bridge, uint32_t table_id)
{
    WRITE_SCOPE;
    struct table *table = table_find(bridge, table_id);
    if (!table) {
        return FT_BAD_HANDLE;
    }
    publish(table);
    return FT_OK;
}
