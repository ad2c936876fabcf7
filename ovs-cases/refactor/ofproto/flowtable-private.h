/* What flowtable.c shares with flowtable-requests.c and flowtable-drafts.c. */
#ifndef OFPROTO_FLOWTABLE_PRIVATE_H
#define OFPROTO_FLOWTABLE_PRIVATE_H

#include "flowtable.h"
#include "flowtable_u.h"

extern sgx_enclave_id_t enclave;

#define CHECK_ECALL(call) check_status(call, __func__)
#define CHECK_RESULT(result) check_result(result, __func__)
void check_status(sgx_status_t status, const char *caller);
int64_t check_result(int64_t result, const char *caller);

size_t size_of(const struct minimatch *match);
/* The caller frees it. */
struct ft_conjunction *pack_conjunctions(const struct cls_conjunction *conjs, size_t n_conjs);

/* Searches find a rule once it is bound, so it must be complete. */
void binding_add(struct rule *rule, bool hidden, const struct tun_metadata_allocation *layout);
void binding_remove(ft_rule_t handle);
size_t bindings_count(void);
struct rule *rule_of(ft_rule_t handle);

int draft_priority(ft_rule_t draft);

/* These two are called before a bridge is destroyed. */
void destroy_released(void *aux);
void forget_settings(ft_bridge_t bridge);

#endif
