/* The enclave's objects, and the handles by which the switch names them. */
#pragma once

#include <config.h>

#include "classifier.h"
#include "cmap.h"
#include "flowtable_types.h"
#include "heap.h"
#include "openvswitch/hmap.h"
#include "ovs-atomic.h"

enum object_kind { OBJECT_BRIDGE = 1, OBJECT_RULE };

struct object {
    struct cmap_node node;
    uint64_t handle;
    size_t charge; /* Bytes set aside for it. */
};

/* Writers only. */
struct eviction {
    struct mf_subfield *fields;
    size_t n_fields;
    struct hmap groups_by_id;
    struct heap groups_by_size;
    uint32_t random; /* The table's own, so that other tables' calls do not change its choices. */
};

struct table {
    struct bridge *bridge;
    struct classifier cls;
    atomic_uint n_flows; /* Rules that are RULE_LIVE. */
    atomic_uint max_flows;
    bool deferred;
    struct eviction eviction;
};

struct bridge {
    struct object object;
    size_t n_rules; /* In any state. */
    uint32_t n_tables;
    struct table tables[];
};

enum rule_state {
    RULE_NEW,     /* Not yet in the classifier. */
    RULE_LIVE,    /* In it, with no last version. */
    RULE_DYING,   /* In it, but invisible from some version on. */
    RULE_REMOVED, /* Out of it for good: a reader may still be following its links. */
};

struct rule {
    struct object object;
    struct table *table;
    struct cls_rule cr;

    /* Writers only. */
    enum rule_state state;
    ovs_version_t first_version;
    struct eviction_group *group;
    struct heap_node group_node;
};

/* The reserve is for what the switch cannot do without, however many flows it has been given. */
bool objects_have_room(size_t charge, bool use_reserve);

/* For writers. An object is added once it is complete, and its memory is freed through RCU. */
uint64_t object_add(struct object *object, enum object_kind kind, size_t charge);
void object_charge(struct object *object, size_t charge);
void object_remove(struct object *object);

/* Each returns null for a handle that names no such thing. */
struct bridge *bridge_find(ft_bridge_t handle);
struct table *table_find(ft_bridge_t handle, uint32_t table_id);
struct rule *rule_find(ft_rule_t handle);

static inline ft_rule_t rule_handle(const struct cls_rule *cr)
{
    return cr ? CONTAINER_OF(cr, struct rule, cr)->object.handle : 0;
}
