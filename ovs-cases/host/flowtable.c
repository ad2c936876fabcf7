#include <config.h>

#include "flowtable.h"

#include <sgx_urts.h>

#include "cmap.h"
#include "flowtable_u.h"
#include "hash.h"
#include "ofproto-provider.h"
#include "openvswitch/vlog.h"
#include "tun-metadata.h"
#include "util.h"

VLOG_DEFINE_THIS_MODULE(flowtable);

enum { FIRST_CAPACITY = 256 };

/* What the switch keeps for a handle. */
struct binding {
    struct cmap_node node;
    ft_rule_t handle;
    struct rule *rule;
    /* Where in the match its tunnel options lie, if it was made without the bridge's option
     * table, as learned flows are. Only for printing and encoding; it holds no values. */
    struct tun_metadata_allocation *layout;
};

static sgx_enclave_id_t enclave;

static struct ovs_mutex bindings_mutex = OVS_MUTEX_INITIALIZER; /* For writers. */
static struct cmap bindings = CMAP_INITIALIZER;

#define CHECK_ECALL(call) check_status(call, __func__)
#define CHECK_RESULT(result) check_result(result, __func__)

static void check_status(sgx_status_t status, const char *caller)
{
    if (status != SGX_SUCCESS) {
        VLOG_ABORT("%s: ECall failed with SGX error %#x", caller, (unsigned int)status);
    }
}

static int64_t check_result(int64_t result, const char *caller)
{
    if (result < 0) {
        VLOG_ABORT("%s: the enclave refused the call with status %" PRId64, caller, result);
    }
    return result;
}

void ft_fatal(const char *message)
{
    VLOG_ABORT("in the enclave: %s", message);
}

void flowtable_start(void)
{
    char *program = follow_symlinks("/proc/self/exe");
    char *directory = dir_name(program);
    char *path = xasprintf("%s/enclave.signed.so", directory);

    sgx_status_t status = sgx_create_enclave(path, SGX_DEBUG_FLAG, NULL, NULL, &enclave, NULL);
    if (status != SGX_SUCCESS) {
        VLOG_FATAL("%s: cannot create the enclave: SGX error %#x", path, (unsigned int)status);
    }
    VLOG_DBG("flow tables are in the enclave %s", path);
    free(path);
    free(directory);
    free(program);
}

void flowtable_stop(void)
{
    sgx_destroy_enclave(enclave);
}

static struct binding *binding_of(ft_rule_t handle)
{
    struct binding *binding = NULL;
    CMAP_FOR_EACH_WITH_HASH(binding, node, hash_uint64(handle), &bindings)
    {
        if (binding->handle == handle) {
            return binding;
        }
    }
    VLOG_ABORT("unknown rule handle %#" PRIx64, handle);
}

static void binding_add(ft_rule_t handle, const struct tun_metadata_allocation *layout)
{
    struct binding *binding = xzalloc(sizeof *binding);
    binding->handle = handle;
    binding->layout = tun_metadata_allocation_clone(layout);
    ovs_mutex_lock(&bindings_mutex);
    cmap_insert(&bindings, &binding->node, hash_uint64(handle));
    ovs_mutex_unlock(&bindings_mutex);
}

static void binding_remove(ft_rule_t handle)
{
    struct binding *binding = binding_of(handle);
    ovs_mutex_lock(&bindings_mutex);
    cmap_remove(&bindings, &binding->node, hash_uint64(handle));
    ovs_mutex_unlock(&bindings_mutex);
    free(binding->layout);
    ovsrcu_postpone(free, binding); /* A search for another handle may be passing through it. */
}

void flowtable_rule_bind(ft_rule_t handle, struct rule *rule)
{
    binding_of(handle)->rule = rule;
}

/* A rule that a search finds is destroyed only after this thread has quiesced. */
static struct rule *rule_of(ft_rule_t handle)
{
    return handle ? binding_of(handle)->rule : NULL;
}

/* The size of a match's two miniflows, which lie one after the other. */
static size_t size_of(const struct minimatch *match)
{
    return 2 * (sizeof *match->flow + MINIFLOW_VALUES_SIZE(miniflow_n_values(match->flow)));
}

ft_bridge_t flowtable_bridge_create(unsigned int n_tables)
{
    ft_bridge_t bridge = 0;
    CHECK_ECALL(ft_bridge_create(enclave, &bridge, n_tables));
    if (!bridge) {
        VLOG_ABORT("the enclave has no room for another bridge");
    }
    return bridge;
}

void flowtable_bridge_destroy(ft_bridge_t bridge)
{
    int64_t result = 0;
    CHECK_ECALL(ft_bridge_destroy(enclave, &result, bridge));
    CHECK_RESULT(result);
}

unsigned int flowtable_bridge_count(ft_bridge_t bridge)
{
    int64_t result = 0;
    CHECK_ECALL(ft_bridge_count(enclave, &result, bridge));
    return (unsigned int)CHECK_RESULT(result);
}

void flowtable_set_prefix_fields(const struct oftable *table, const enum mf_field_id *fields,
                                 unsigned int n_fields)
{
    uint32_t ids[CLS_MAX_TRIES] = {0};
    ovs_assert(n_fields <= CLS_MAX_TRIES);
    for (unsigned int i = 0; i < n_fields; i++) {
        ids[i] = fields[i];
    }
    int64_t result = 0;
    CHECK_ECALL(
        ft_table_set_prefix_fields(enclave, &result, table->bridge, table->id, ids, n_fields));
    CHECK_RESULT(result);
}

void flowtable_set_max_flows(const struct oftable *table, unsigned int max_flows)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_set_max_flows(enclave, &result, table->bridge, table->id, max_flows));
    CHECK_RESULT(result);
}

unsigned int flowtable_max_flows(const struct oftable *table)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_max_flows(enclave, &result, table->bridge, table->id));
    return (unsigned int)CHECK_RESULT(result);
}

unsigned int flowtable_count(const struct oftable *table)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_count(enclave, &result, table->bridge, table->id));
    return (unsigned int)CHECK_RESULT(result);
}

bool flowtable_is_full(const struct oftable *table)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_is_full(enclave, &result, table->bridge, table->id));
    return CHECK_RESULT(result) != 0;
}

void flowtable_defer(const struct oftable *table)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_defer(enclave, &result, table->bridge, table->id));
    CHECK_RESULT(result);
}

void flowtable_publish(const struct oftable *table)
{
    int64_t result = 0;
    CHECK_ECALL(ft_table_publish(enclave, &result, table->bridge, table->id));
    CHECK_RESULT(result);
}

struct rule *flowtable_lookup(const struct oftable *table, ovs_version_t version, struct flow *flow,
                              struct flow_wildcards *wc)
{
    /* No match covers this pointer, and it means nothing in the enclave. */
    const struct tun_table *tun_table = flow->tunnel.metadata.tab;
    flow->tunnel.metadata.tab = NULL;

    ft_rule_t found = 0;
    CHECK_ECALL(ft_table_lookup(enclave, &found, table->bridge, table->id, version, flow,
                                sizeof *flow, wc, wc ? sizeof *wc : 0));
    flow->tunnel.metadata.tab = tun_table;
    return rule_of(found);
}

struct rule *flowtable_find(const struct oftable *table, ovs_version_t version,
                            const struct minimatch *match, int priority)
{
    ft_rule_t found = 0;
    CHECK_ECALL(ft_table_find(enclave, &found, table->bridge, table->id, version, match->flow,
                              size_of(match), priority));
    return rule_of(found);
}

/* Room for the handles that a search returns. */
struct handles {
    ft_rule_t *array;
    size_t capacity;
    ft_rule_t stub[FIRST_CAPACITY];
};

static void handles_init(struct handles *handles)
{
    handles->array = handles->stub;
    handles->capacity = FIRST_CAPACITY;
}

static void handles_destroy(struct handles *handles)
{
    if (handles->array != handles->stub) {
        free(handles->array);
    }
}

/* If `count` handles do not fit, replaces the array by a larger, empty one and returns true. */
static bool handles_grow(struct handles *handles, size_t count)
{
    if (count <= handles->capacity) {
        return false;
    }
    handles_destroy(handles);
    handles->array = xcalloc(count, sizeof *handles->array);
    handles->capacity = count;
    return true;
}

/* Destroys `handles`. */
static void handles_to_rules(struct handles *handles, size_t count, struct rule_collection *rules)
{
    rule_collection_init(rules);
    for (size_t i = 0; i < count; i++) {
        rule_collection_add(rules, rule_of(handles->array[i]));
    }
    handles_destroy(handles);
}

void flowtable_collect_loose(const struct oftable *first, unsigned int n_tables,
                             ovs_version_t version, const struct minimatch *match,
                             struct rule_collection *rules)
{
    struct handles handles;
    handles_init(&handles);
    int64_t count = 0;
    do {
        CHECK_ECALL(ft_collect_loose(enclave, &count, first->bridge, first->id, n_tables, version,
                                     match->flow, size_of(match), handles.array, handles.capacity));
    } while (handles_grow(&handles, (size_t)CHECK_RESULT(count)));
    handles_to_rules(&handles, (size_t)count, rules);
}

void flowtable_collect_strict(const struct oftable *first, unsigned int n_tables,
                              ovs_version_t version, const struct minimatch *match, int priority,
                              struct rule_collection *rules)
{
    struct handles handles;
    handles_init(&handles);
    int64_t count = 0;
    do {
        CHECK_ECALL(ft_collect_strict(enclave, &count, first->bridge, first->id, n_tables, version,
                                      match->flow, size_of(match), priority, handles.array,
                                      handles.capacity));
    } while (handles_grow(&handles, (size_t)CHECK_RESULT(count)));
    handles_to_rules(&handles, (size_t)count, rules);
}

void flowtable_collect_all(const struct oftable *first, unsigned int n_tables,
                           struct rule_collection *rules)
{
    struct minimatch anything;
    minimatch_init_catchall(&anything);
    flowtable_collect_loose(first, n_tables, OVS_VERSION_MAX, &anything, rules);
    minimatch_destroy(&anything);
}

ft_rule_t flowtable_rule_create(const struct oftable *table, const struct minimatch *match,
                                int priority)
{
    ft_rule_t handle = 0;
    CHECK_ECALL(ft_rule_create(enclave, &handle, table->bridge, table->id, match->flow,
                               size_of(match), priority));
    if (handle) {
        binding_add(handle, match->tun_md);
    }
    return handle;
}

ft_rule_t flowtable_rule_clone(ft_rule_t handle)
{
    ft_rule_t clone = 0;
    CHECK_ECALL(ft_rule_clone(enclave, &clone, handle));
    if (clone) {
        binding_add(clone, binding_of(handle)->layout);
    }
    return clone;
}

void flowtable_rule_insert(ft_rule_t handle, ovs_version_t version,
                           const struct cls_conjunction *conjs, size_t n_conjs)
{
    struct ft_conjunction *packed = n_conjs ? xcalloc(n_conjs, sizeof *packed) : NULL;
    for (size_t i = 0; i < n_conjs; i++) {
        packed[i] = (struct ft_conjunction){conjs[i].id, conjs[i].clause, conjs[i].n_clauses};
    }
    int64_t result = 0;
    CHECK_ECALL(
        ft_rule_insert(enclave, &result, handle, version, packed, n_conjs * sizeof *packed));
    CHECK_RESULT(result);
    free(packed);
}

void flowtable_rule_make_invisible(ft_rule_t handle, ovs_version_t version)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_make_invisible(enclave, &result, handle, version));
    CHECK_RESULT(result);
}

void flowtable_rule_restore_visibility(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_restore_visibility(enclave, &result, handle));
    CHECK_RESULT(result);
}

void flowtable_rule_remove(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_remove(enclave, &result, handle));
    CHECK_RESULT(result);
}

void flowtable_rule_destroy(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_destroy(enclave, &result, handle));
    CHECK_RESULT(result);
    binding_remove(handle);
}

/* Returns a view of `words`, which has room for FT_MATCH_MAX_SIZE bytes. */
static struct minimatch fetch_match(ft_rule_t handle, uint64_t *words)
{
    int64_t size = 0;
    CHECK_ECALL(ft_rule_get_match(enclave, &size, handle, words, FT_MATCH_MAX_SIZE));
    return (struct minimatch){
        .flow = (struct miniflow *)words,
        .mask = (struct minimask *)(words + (size_t)CHECK_RESULT(size) / 2 / sizeof *words),
        .tun_md = binding_of(handle)->layout,
    };
}

void flowtable_rule_get_match(ft_rule_t handle, struct match *match)
{
    uint64_t words[FT_MATCH_MAX_SIZE / sizeof(uint64_t)];
    struct minimatch view = fetch_match(handle, words);
    minimatch_expand(&view, match);
}

void flowtable_rule_get_minimatch(ft_rule_t handle, struct minimatch *match)
{
    uint64_t words[FT_MATCH_MAX_SIZE / sizeof(uint64_t)];
    struct minimatch view = fetch_match(handle, words);
    minimatch_clone(match, &view);
}

int flowtable_rule_get_priority(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_get_priority(enclave, &result, handle));
    return (int)CHECK_RESULT(result);
}

bool flowtable_rule_is_hidden(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_is_hidden(enclave, &result, handle));
    return CHECK_RESULT(result) != 0;
}

bool flowtable_rule_is_table_miss(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_is_table_miss(enclave, &result, handle));
    return CHECK_RESULT(result) != 0;
}

bool flowtable_rule_is_loose_match(ft_rule_t handle, const struct minimatch *match)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_is_loose_match(enclave, &result, handle, match->flow, size_of(match)));
    return CHECK_RESULT(result) != 0;
}

bool flowtable_rule_is_strict_match(ft_rule_t handle, const struct minimatch *match, int priority)
{
    int64_t result = 0;
    CHECK_ECALL(
        ft_rule_is_strict_match(enclave, &result, handle, match->flow, size_of(match), priority));
    return CHECK_RESULT(result) != 0;
}

bool flowtable_rule_is_visible(ft_rule_t handle, ovs_version_t version)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_is_visible(enclave, &result, handle, version));
    return CHECK_RESULT(result) != 0;
}

bool flowtable_rule_overlaps(ft_rule_t handle, ovs_version_t version)
{
    int64_t result = 0;
    CHECK_ECALL(ft_rule_overlaps(enclave, &result, handle, version));
    return CHECK_RESULT(result) != 0;
}

struct rule *flowtable_rule_find_identical(ft_rule_t handle, ovs_version_t version)
{
    ft_rule_t found = 0;
    CHECK_ECALL(ft_rule_find_identical(enclave, &found, handle, version));
    return rule_of(found);
}

void flowtable_eviction_configure(const struct oftable *table, const struct mf_subfield *fields,
                                  size_t n_fields)
{
    struct ft_subfield *packed = n_fields ? xcalloc(n_fields, sizeof *packed) : NULL;
    for (size_t i = 0; i < n_fields; i++) {
        packed[i] = (struct ft_subfield){fields[i].field->id, (uint16_t)fields[i].ofs,
                                         (uint16_t)fields[i].n_bits};
    }
    int64_t result = 0;
    CHECK_ECALL(ft_eviction_configure(enclave, &result, table->bridge, table->id, packed,
                                      n_fields * sizeof *packed));
    CHECK_RESULT(result);
    free(packed);
}

void flowtable_eviction_add(ft_rule_t handle, uint64_t rank)
{
    int64_t result = 0;
    CHECK_ECALL(ft_eviction_add(enclave, &result, handle, rank));
    CHECK_RESULT(result);
}

void flowtable_eviction_remove(ft_rule_t handle)
{
    int64_t result = 0;
    CHECK_ECALL(ft_eviction_remove(enclave, &result, handle));
    CHECK_RESULT(result);
}

struct rule *flowtable_eviction_choose(const struct oftable *table)
{
    ft_rule_t found = 0;
    CHECK_ECALL(ft_eviction_choose(enclave, &found, table->bridge, table->id));
    return rule_of(found);
}
