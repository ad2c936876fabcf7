/* Whole requests, each in one ECall. All but the drafts' functions need ofproto_mutex. */
#ifndef OFPROTO_FLOWTABLE_REQUESTS_H
#define OFPROTO_FLOWTABLE_REQUESTS_H

#include "ofproto-provider.h"
#include "requests_types.h"

/* A draft stands in for a rule's handle until the rule is added, and takes no ECall. */
ft_rule_t flowtable_draft(const struct minimatch *match, int priority);
/* Null if `handle` is no draft. */
const struct minimatch *flowtable_draft_match(ft_rule_t handle);

/* Inserts `ofm`'s template, a draft, and gives it its handle. `options` are enum ft_add_option. */
enum ft_outcome flowtable_add(const struct ofproto_flow_mod *ofm, unsigned int options,
                              uint64_t rank, struct rule **ousted);

/* These two retire the rules that match `ofm`'s criteria, and put them in its `old_rules`. */
void flowtable_delete(const struct oftable *first, unsigned int n_tables,
                      struct ofproto_flow_mod *ofm, bool strict);
/* Returns the handles of their replacements, which last until the next request, or null if the
 * enclave has no room. */
const ft_rule_t *flowtable_modify(const struct oftable *first, unsigned int n_tables,
                                  struct ofproto_flow_mod *ofm, bool strict);

/* The same two, for rules that the switch has collected. */
void flowtable_retire(const struct rule_collection *rules, ovs_version_t version);
const ft_rule_t *flowtable_replace(const struct ofproto_flow_mod *ofm);

/* Lets searches find the replacement of `old`, once it is complete. */
void flowtable_bind_replacement(struct rule *rule, const struct rule *old);

void flowtable_rank(const struct rule_collection *rules, const uint64_t *ranks);
void flowtable_remove(struct rule *const *rules, size_t n);

/* Adds to `evicted` the rules that it retires. No ECall, if nothing can change. */
void flowtable_configure(const struct oftable *table, const struct ofproto_table_settings *settings,
                         ovs_version_t version, struct rule_collection *evicted);

#endif
