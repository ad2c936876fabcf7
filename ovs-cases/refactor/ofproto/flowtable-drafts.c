/* The two ends of a rule's life, neither of which takes an ECall of its own: it begins as a draft,
 * and is destroyed together with the others of its grace period. */
#include <config.h>

#include "flowtable-private.h"
#include "flowtable-requests.h"

#include "ovs-rcu.h"

/* A draft's handle is its address with this bit, which the enclave's handles never have. */
#define DRAFT_BIT (UINT64_C(1) << 63)

struct draft {
    struct minimatch match;
    int priority;
};

/* Held during the ECall too, so that a bridge is not destroyed ahead of its rules. */
static struct ovs_mutex mutex = OVS_MUTEX_INITIALIZER;
static ft_rule_t *released;
static size_t n_released, room;

ft_rule_t flowtable_draft(const struct minimatch *match, int priority)
{
    struct draft *draft = xmalloc(sizeof *draft);
    minimatch_clone(&draft->match, match);
    draft->priority = priority;
    return (uintptr_t)draft | DRAFT_BIT;
}

static struct draft *draft_of(ft_rule_t handle)
{
    return (struct draft *)(uintptr_t)(handle & ~DRAFT_BIT);
}

const struct minimatch *flowtable_draft_match(ft_rule_t handle)
{
    return handle & DRAFT_BIT ? &draft_of(handle)->match : NULL;
}

int draft_priority(ft_rule_t draft)
{
    return draft_of(draft)->priority;
}

void destroy_released(void *aux OVS_UNUSED)
{
    ovs_mutex_lock(&mutex);
    if (n_released) {
        int64_t result = 0;
        CHECK_ECALL(ft_rules_destroy(enclave, &result, released, n_released));
        CHECK_RESULT(result);
        n_released = 0;
    }
    ovs_mutex_unlock(&mutex);
}

void flowtable_rule_destroy(ft_rule_t handle)
{
    if (handle & DRAFT_BIT) {
        minimatch_destroy(&draft_of(handle)->match);
        free(draft_of(handle));
        return;
    }
    binding_remove(handle);
    ovs_mutex_lock(&mutex);
    if (!n_released) {
        ovsrcu_postpone__(destroy_released, NULL);
    }
    if (n_released == room) {
        released = x2nrealloc(released, &room, sizeof *released);
    }
    released[n_released++] = handle;
    ovs_mutex_unlock(&mutex);
}
