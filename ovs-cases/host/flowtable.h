/* The flow tables, which live in an enclave. Each function here is one ECall, and aborts the
 * switch if the enclave refuses it or is lost. They follow the locking rules of the classifier
 * functions that they replace. */
#ifndef OFPROTO_FLOWTABLE_H
#define OFPROTO_FLOWTABLE_H

#include <stdbool.h>

#include "classifier.h"
#include "flowtable_types.h"

struct oftable;
struct rule;
struct rule_collection;

/* For each datapath, so that the enclave has a TCS for every thread. */
enum { FLOWTABLE_MAX_HANDLERS = 4, FLOWTABLE_MAX_REVALIDATORS = 4 };

/* An enclave does not survive a fork: start it after daemonizing. */
void flowtable_start(void);
void flowtable_stop(void);

ft_bridge_t flowtable_bridge_create(unsigned int n_tables);
void flowtable_bridge_destroy(ft_bridge_t bridge);
unsigned int flowtable_bridge_count(ft_bridge_t bridge);

void flowtable_set_prefix_fields(const struct oftable *table, const enum mf_field_id *fields,
                                 unsigned int n_fields);
void flowtable_set_max_flows(const struct oftable *table, unsigned int max_flows);
unsigned int flowtable_max_flows(const struct oftable *table);
unsigned int flowtable_count(const struct oftable *table);
bool flowtable_is_full(const struct oftable *table);
void flowtable_defer(const struct oftable *table);
void flowtable_publish(const struct oftable *table);

/* `flow` is changed, and restored, during the call. `wc` may be null. */
struct rule *flowtable_lookup(const struct oftable *table, ovs_version_t version, struct flow *flow,
                              struct flow_wildcards *wc);
struct rule *flowtable_find(const struct oftable *table, ovs_version_t version,
                            const struct minimatch *match, int priority);

/* These initialize `rules` with what they find in `n_tables` tables from `first` on. A long list
 * takes a second ECall. */
void flowtable_collect_all(const struct oftable *first, unsigned int n_tables,
                           struct rule_collection *rules);
void flowtable_collect_loose(const struct oftable *first, unsigned int n_tables,
                             ovs_version_t version, const struct minimatch *match,
                             struct rule_collection *rules);
void flowtable_collect_strict(const struct oftable *first, unsigned int n_tables,
                              ovs_version_t version, const struct minimatch *match, int priority,
                              struct rule_collection *rules);

/* These two return 0 if the enclave has no room. */
ft_rule_t flowtable_rule_create(const struct oftable *table, const struct minimatch *match,
                                int priority);
ft_rule_t flowtable_rule_clone(ft_rule_t handle);

/* Not an ECall: says what searches return for `handle`. Call it before inserting the rule. */
void flowtable_rule_bind(ft_rule_t handle, struct rule *rule);

void flowtable_rule_insert(ft_rule_t handle, ovs_version_t version,
                           const struct cls_conjunction *conjs, size_t n_conjs);
void flowtable_rule_make_invisible(ft_rule_t handle, ovs_version_t version);
void flowtable_rule_restore_visibility(ft_rule_t handle);
void flowtable_rule_remove(ft_rule_t handle);
void flowtable_rule_destroy(ft_rule_t handle);

void flowtable_rule_get_match(ft_rule_t handle, struct match *match);
/* The caller destroys `match`. */
void flowtable_rule_get_minimatch(ft_rule_t handle, struct minimatch *match);
int flowtable_rule_get_priority(ft_rule_t handle);
bool flowtable_rule_is_hidden(ft_rule_t handle);
bool flowtable_rule_is_table_miss(ft_rule_t handle);
bool flowtable_rule_is_loose_match(ft_rule_t handle, const struct minimatch *match);
bool flowtable_rule_is_strict_match(ft_rule_t handle, const struct minimatch *match, int priority);
bool flowtable_rule_is_visible(ft_rule_t handle, ovs_version_t version);
bool flowtable_rule_overlaps(ft_rule_t handle, ovs_version_t version);
struct rule *flowtable_rule_find_identical(ft_rule_t handle, ovs_version_t version);

void flowtable_eviction_configure(const struct oftable *table, const struct mf_subfield *fields,
                                  size_t n_fields);
void flowtable_eviction_add(ft_rule_t handle, uint64_t rank);
void flowtable_eviction_remove(ft_rule_t handle);
struct rule *flowtable_eviction_choose(const struct oftable *table);

#endif
