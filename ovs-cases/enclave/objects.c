#include "objects.h"

#include "hash.h"

/* A handle is its kind above a serial number, so that one kind never passes for another. */
enum { KIND_SHIFT = 48 };

/* The classifier cannot survive a failed allocation, so objects are refused well before. The
 * rest of the heap is for the calls' buffers, postponed frees and hash tables being resized. */
#define BUDGET ((size_t)FT_HEAP_BYTES / 4 * 3)
#define RESERVE ((size_t)FT_HEAP_BYTES / 16)

static struct cmap objects = CMAP_INITIALIZER;
static uint64_t last_serial;
static size_t charged;

bool objects_have_room(size_t charge, bool use_reserve)
{
    return charged + charge <= BUDGET + (use_reserve ? RESERVE : 0) &&
           last_serial + 1 < UINT64_C(1) << KIND_SHIFT;
}

uint64_t object_add(struct object *object, enum object_kind kind, size_t charge)
{
    object->handle = (uint64_t)kind << KIND_SHIFT | ++last_serial;
    object_charge(object, charge);
    cmap_insert(&objects, &object->node, hash_uint64(object->handle));
    return object->handle;
}

void object_charge(struct object *object, size_t charge)
{
    object->charge += charge;
    charged += charge;
}

void object_remove(struct object *object)
{
    cmap_remove(&objects, &object->node, hash_uint64(object->handle));
    charged -= object->charge;
}

static struct object *object_find(uint64_t handle, enum object_kind kind)
{
    if (handle >> KIND_SHIFT == kind) {
        struct object *object = NULL;
        CMAP_FOR_EACH_WITH_HASH(object, node, hash_uint64(handle), &objects)
        {
            if (object->handle == handle) {
                return object;
            }
        }
    }
    return NULL;
}

struct bridge *bridge_find(ft_bridge_t handle)
{
    struct object *object = object_find(handle, OBJECT_BRIDGE);
    return object ? CONTAINER_OF(object, struct bridge, object) : NULL;
}

struct table *table_find(ft_bridge_t handle, uint32_t table_id)
{
    struct bridge *bridge = bridge_find(handle);
    return bridge && table_id < bridge->n_tables ? &bridge->tables[table_id] : NULL;
}

struct rule *rule_find(ft_rule_t handle)
{
    struct object *object = object_find(handle, OBJECT_RULE);
    return object ? CONTAINER_OF(object, struct rule, object) : NULL;
}
