/* ECalls that do one thing to each rule of a list. They stop at the first that is refused. */
#include "selection.h"

#include "flowtable_t.h"
#include "sync.h"

int64_t ft_rules_retire(const ft_rule_t *rules, size_t n, uint64_t version)
{
    WRITE_SCOPE;
    SELECTION(listed);
    int64_t status = select_listed(&listed, rules, n);
    for (size_t i = 0; i < listed.count && status == FT_OK; i++) {
        status = retire(listed.rules[i], version);
    }
    return status;
}

int64_t ft_rules_rank(const ft_rule_t *rules, const uint64_t *ranks, size_t n)
{
    WRITE_SCOPE;
    SELECTION(listed);
    int64_t status = n && !ranks ? FT_BAD_ARGUMENT : select_listed(&listed, rules, n);
    for (size_t i = 0; i < listed.count && status == FT_OK; i++) {
        eviction_join(listed.rules[i], ranks[i]);
    }
    return status;
}

int64_t ft_rules_remove(const ft_rule_t *rules, size_t n)
{
    WRITE_SCOPE;
    SELECTION(listed);
    int64_t status = select_listed(&listed, rules, n);
    for (size_t i = 0; i < listed.count && status == FT_OK; i++) {
        classifier_defer(&listed.rules[i]->table->cls);
        status = rule_remove(listed.rules[i]);
    }
    /* A table that ft_table_defer has deferred waits for ft_table_publish. */
    for (size_t i = 0; i < listed.count; i++) {
        struct table *table = listed.rules[i]->table;
        if (!table->deferred && !table->cls.publish) {
            classifier_publish(&table->cls);
        }
    }
    return status;
}

int64_t ft_rules_destroy(const ft_rule_t *rules, size_t n)
{
    WRITE_SCOPE;
    int64_t status = n && !rules ? FT_BAD_ARGUMENT : FT_OK;
    /* Each is looked up in its turn, so that none can be destroyed twice. */
    for (size_t i = 0; i < n && status == FT_OK; i++) {
        struct rule *rule = rule_find(rules[i]);
        status = rule ? rule_destroy(rule) : FT_BAD_HANDLE;
    }
    return status;
}
