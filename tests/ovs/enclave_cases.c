/* Calls the flow-table enclave directly. Usage: cases ENCLAVE NAME */
#include <config.h>

#include <pthread.h>
#include <sgx_urts.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "flowtable_u.h"
#include "openvswitch/flow.h"

#define LATEST (UINT64_MAX - 1)
#define WORD_OF(member) (offsetof(struct flow, member) / sizeof(uint64_t))

#define CHECK(condition) check(condition, #condition, __LINE__)
#define CALL(name, ...)                                                                            \
    ({                                                                                             \
        int64_t result_ = 0;                                                                       \
        CHECK(name(enclave, (void *)&result_, __VA_ARGS__) == SGX_SUCCESS);                        \
        result_;                                                                                   \
    })

/* A match on one word of struct flow. */
struct one_word {
    uint64_t value_map[2];
    uint64_t value;
    uint64_t mask_map[2];
    uint64_t mask;
};

static sgx_enclave_id_t enclave;
static ft_bridge_t bridge;

static void check(int holds, const char *condition, int line)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, condition);
        exit(1);
    }
}

void ft_fatal(const char *message)
{
    check(0, message, 0);
}

static struct one_word match_word(size_t word, uint64_t value, uint64_t mask)
{
    struct one_word match = {.value = value, .mask = mask};
    match.value_map[word / 64] = match.mask_map[word / 64] = UINT64_C(1) << word % 64;
    return match;
}

static ft_rule_t create(struct one_word match, int32_t priority)
{
    return CALL(ft_rule_create, bridge, 0, &match, sizeof match, priority);
}

static ft_rule_t insert(uint64_t metadata, uint64_t mask, int32_t priority)
{
    ft_rule_t rule = create(match_word(WORD_OF(metadata), metadata, mask), priority);
    CHECK(CALL(ft_rule_insert, rule, 1, NULL, 0) == FT_OK);
    return rule;
}

static void discard(ft_rule_t rule)
{
    CHECK(CALL(ft_rule_remove, rule) == FT_OK);
    CHECK(CALL(ft_rule_destroy, rule) == FT_OK);
}

static ft_rule_t lookup(uint64_t metadata, uint64_t version)
{
    struct flow flow = {.metadata = metadata};
    return CALL(ft_table_lookup, bridge, 0, version, &flow, sizeof flow, NULL, 0);
}

static void bad_handles(void)
{
    ft_rule_t rule = insert(1, 1, 5);
    CHECK(CALL(ft_rule_get_priority, rule) == 5);
    CHECK(CALL(ft_rule_get_priority, 0) == FT_BAD_HANDLE);
    CHECK(CALL(ft_rule_get_priority, bridge) == FT_BAD_HANDLE);
    CHECK(CALL(ft_table_count, rule, 0) == FT_BAD_HANDLE);
    CHECK(CALL(ft_table_count, bridge, 2) == FT_BAD_HANDLE);
    CHECK(CALL(ft_bridge_create, 256) == 0);

    const uint64_t anything[4] = {0};
    CHECK(CALL(ft_collect_loose, bridge, 0, 2, LATEST, anything, sizeof anything, NULL, 0) == 1);
    CHECK(CALL(ft_collect_loose, bridge, 1, UINT32_MAX, LATEST, anything, sizeof anything, NULL,
               0) == FT_BAD_HANDLE);

    discard(rule);
    CHECK(insert(1, 1, 5) != rule);
    CHECK(CALL(ft_rule_destroy, rule) == FT_BAD_HANDLE);
}

static void bad_matches(void)
{
    struct one_word good = match_word(WORD_OF(metadata), 1, 1);
    CHECK(create(good, 0) != 0);
    CHECK(create(good, -1) == 0);
    CHECK(CALL(ft_rule_create, bridge, 0, &good, sizeof good - 8, 0) == 0);
    CHECK(CALL(ft_rule_create, bridge, 0, NULL, sizeof good, 0) == 0);
    CHECK(create(match_word(WORD_OF(metadata), 0, 0), 0) == 0);
    CHECK(create(match_word(sizeof(struct flow) / 8, 1, 1), 0) == 0);
    CHECK(create(match_word(WORD_OF(tunnel.metadata.tab), 1, 1), 0) == 0);

    struct one_word unequal = good;
    unequal.mask_map[0] <<= 1;
    CHECK(create(unequal, 0) == 0);
}

static void bad_buffers(void)
{
    ft_rule_t rule = insert(0, 1, 0);
    struct flow flow = {0};
    char small[8] = {0};
    CHECK(lookup(0, 1) == rule);
    CHECK(CALL(ft_table_lookup, bridge, 0, 1, small, sizeof small, NULL, 0) == 0);
    CHECK(CALL(ft_table_lookup, bridge, 0, 1, &flow, sizeof flow, small, sizeof small) == 0);
    CHECK(CALL(ft_rule_get_match, rule, small, sizeof small) == FT_BAD_ARGUMENT);

    const uint32_t no_field = 100000;
    CHECK(CALL(ft_table_set_prefix_fields, bridge, 0, &no_field, 1) == FT_BAD_ARGUMENT);
    const struct ft_subfield too_wide = {.field = 0, .offset = 1, .n_bits = 32};
    CHECK(CALL(ft_eviction_configure, bridge, 0, &too_wide, sizeof too_wide) == FT_BAD_ARGUMENT);
    const struct ft_conjunction no_clause = {.id = 1, .clause = 2, .n_clauses = 2};
    ft_rule_t other = create(match_word(WORD_OF(metadata), 1, 1), 0);
    CHECK(CALL(ft_rule_insert, other, 1, &no_clause, sizeof no_clause) == FT_BAD_ARGUMENT);
}

static void calls_out_of_order(void)
{
    ft_rule_t rule = insert(1, 1, 0);
    ft_rule_t twin = CALL(ft_rule_clone, rule);
    CHECK(CALL(ft_rule_insert, rule, 1, NULL, 0) == FT_BAD_STATE);
    CHECK(CALL(ft_rule_insert, twin, 1, NULL, 0) == FT_BAD_STATE);
    CHECK(CALL(ft_rule_make_invisible, twin, 2) == FT_BAD_STATE);
    CHECK(CALL(ft_rule_remove, twin) == FT_BAD_STATE);
    CHECK(CALL(ft_rule_restore_visibility, rule) == FT_BAD_STATE);
    CHECK(CALL(ft_rule_make_invisible, rule, 0) == FT_BAD_ARGUMENT);
    CHECK(CALL(ft_rule_destroy, rule) == FT_BAD_STATE);
    CHECK(CALL(ft_bridge_destroy, bridge) == FT_BAD_STATE);

    CHECK(CALL(ft_rule_make_invisible, rule, 2) == FT_OK);
    CHECK(CALL(ft_rule_insert, twin, 2, NULL, 0) == FT_OK);
    CHECK(lookup(1, 0) == 0 && lookup(1, 1) == rule && lookup(1, 2) == twin);
    CHECK(CALL(ft_table_count, bridge, 0) == 1);

    discard(rule);
    discard(twin);
    CHECK(CALL(ft_bridge_destroy, bridge) == FT_OK);
}

/* Until a table is published, lookups still visit the subtables that have left it. */
static void deferred_subtables_stay_readable(void)
{
    ft_rule_t last = insert(0, 1, 0);
    ft_rule_t doomed[32];
    for (int i = 0; i < 32; i++) {
        doomed[i] = insert(0, UINT64_C(2) << i, 9);
    }
    CHECK(CALL(ft_table_defer, bridge, 0) == FT_OK);
    for (int i = 0; i < 32; i++) {
        discard(doomed[i]);
    }
    for (int i = 0; i < 32; i++) {
        insert(0, UINT64_C(3) << i, 9); /* These would take the freed subtables' memory. */
    }
    CHECK(lookup(0, 1) == last);
    CHECK(CALL(ft_table_publish, bridge, 0) == FT_OK);
    CHECK(lookup(0, 1) != last);
}

static atomic_bool churned;

static void *keep_looking_up(void *expected)
{
    while (!churned) {
        CHECK(lookup(0, 1) == *(ft_rule_t *)expected);
    }
    return NULL;
}

/* Makes and frees more than the enclave's heap holds, while other threads read it. */
static void memory_is_reclaimed_beside_readers(void)
{
    ft_rule_t last = insert(0, 1, 0);
    pthread_t readers[2];
    for (int i = 0; i < 2; i++) {
        CHECK(pthread_create(&readers[i], NULL, keep_looking_up, &last) == 0);
    }
    for (uint64_t i = 1; i < 150000; i++) {
        discard(insert(i << 1, i << 1, 9));
    }
    churned = true;
    for (int i = 0; i < 2; i++) {
        pthread_join(readers[i], NULL);
    }
}

#ifdef REQUESTS_TYPES_H /* The refactored enclave. */
static void bad_requests(void)
{
    struct one_word match = match_word(WORD_OF(metadata), 1, UINT64_MAX);
    ft_rule_t answers[3] = {0}, *askew = (ft_rule_t *)((uintptr_t)answers + 1);
#define ADD(version, ...)                                                                          \
    CALL(ft_request_add, bridge, 0, version, &match, sizeof match, 5, 0, 0, NULL, 0, __VA_ARGS__)
    CHECK(ADD(2, NULL, 2) == FT_BAD_ARGUMENT);
    CHECK(ADD(2, askew, 2) == FT_BAD_ARGUMENT);
    CHECK(ADD(2, answers, 1) == FT_BAD_ARGUMENT);
    CHECK(ADD(UINT64_MAX, answers, 2) == FT_BAD_ARGUMENT);
    CHECK(ADD(2, answers, 2) == FT_ADDED);
    CHECK(ADD(1, answers, 2) == FT_BAD_ARGUMENT); /* Before the rule that it would replace. */

    ft_rule_t twice[] = {answers[0], answers[0]};
    CHECK(CALL(ft_request_delete, bridge, 0, 3, 3, &match, sizeof match, FT_LOOSE, answers, 3) ==
          FT_BAD_HANDLE);
    CHECK(CALL(ft_request_delete, bridge, 0, 1, 3, &match, sizeof match, FT_LOOSE, answers, 0) ==
          FT_BAD_ARGUMENT);
    CHECK(CALL(ft_rules_replace, twice, 1, 3, NULL, 0, answers, 1) == FT_BAD_ARGUMENT);
    CHECK(CALL(ft_rules_destroy, twice, 1) == FT_BAD_STATE);
    CHECK(lookup(1, LATEST) == twice[0]);

    CHECK(CALL(ft_rules_retire, twice, 2, 3) == FT_BAD_STATE);
    CHECK(CALL(ft_rules_remove, twice, 2) == FT_BAD_STATE);
    CHECK(CALL(ft_rules_destroy, twice, 2) == FT_BAD_HANDLE);
    CHECK(CALL(ft_bridge_destroy, bridge) == FT_OK);
}
#endif

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }

static const struct {
    const char *name;
    void (*run)(void);
} cases[] = {
    CASE(bad_handles),
    CASE(bad_matches),
    CASE(bad_buffers),
    CASE(calls_out_of_order),
    CASE(deferred_subtables_stay_readable),
    CASE(memory_is_reclaimed_beside_readers),
#ifdef REQUESTS_TYPES_H
    CASE(bad_requests),
#endif
};

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    CHECK(sgx_create_enclave(argv[1], SGX_DEBUG_FLAG, NULL, NULL, &enclave, NULL) == SGX_SUCCESS);
    bridge = CALL(ft_bridge_create, 2);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (strcmp(argv[2], cases[i].name) == 0) {
            cases[i].run();
            return sgx_destroy_enclave(enclave) != SGX_SUCCESS;
        }
    }
    return 2;
}
