#include "selection.h"

#include <sgx_lfence.h>
#include <sgx_trts.h>

#include "eviction.h"
#include "target.h"

void selection_free(struct selection *selection)
{
    free(selection->rules);
}

int64_t select_listed(struct selection *selection, const ft_rule_t *handles, size_t count)
{
    if (count && !handles) {
        return FT_BAD_ARGUMENT;
    }
    selection->rules = xmalloc(count * sizeof(struct rule *));
    for (size_t i = 0; i < count; i++) {
        struct rule *rule = rule_find(handles[i]);
        if (!rule) {
            return FT_BAD_HANDLE;
        }
        selection->rules[selection->count++] = rule;
    }
    return FT_OK;
}

static void select_from(struct selection *selection, const struct table *table,
                        const struct cls_rule *target, bool loose)
{
    if (loose) {
        struct rule *rule = NULL;
        CLS_FOR_EACH_TARGET(rule, cr, &table->cls, target, OVS_VERSION_MAX)
        {
            if (rule->cr.priority <= UINT16_MAX) {
                selection->rules[selection->count++] = rule;
            }
        }
        return;
    }
    const struct cls_rule *cr = classifier_find_rule_exactly(&table->cls, target, OVS_VERSION_MAX);
    if (cr) {
        selection->rules[selection->count++] = CONTAINER_OF(cr, struct rule, cr);
    }
}

int64_t select_matching(struct selection *selection, ft_bridge_t bridge, uint32_t first_table,
                        uint32_t n_tables, const void *match, size_t match_size, int32_t priority)
{
    const struct table *tables = tables_find(bridge, first_table, n_tables);
    if (!tables) {
        return FT_BAD_HANDLE;
    }
    bool loose = priority == FT_LOOSE;
    struct target target;
    if (!target_parse(&target, match, match_size, loose ? 0 : priority)) {
        return FT_BAD_ARGUMENT;
    }
    selection->rules = xmalloc(tables->bridge->n_rules * sizeof(struct rule *));
    for (uint32_t i = 0; i < n_tables; i++) {
        if (tables[i].n_flows) {
            select_from(selection, &tables[i], &target.cr, loose);
        }
    }
    return FT_OK;
}

int64_t retire(struct rule *rule, ovs_version_t version)
{
    int64_t status = rule_make_invisible(rule, version);
    if (status == FT_OK) {
        eviction_leave(rule);
    }
    return status;
}

bool can_answer(const ft_rule_t *answers, size_t capacity, size_t count)
{
    bool can = answers && count <= capacity && (uintptr_t)answers % sizeof *answers == 0 &&
               sgx_is_outside_enclave(answers, count * sizeof *answers);
    sgx_lfence();
    return can;
}
