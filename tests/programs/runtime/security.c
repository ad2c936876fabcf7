/* A graph can do nothing that the host could not do with ECalls of its own. */
#include "harness.h"

#define REFUSED SGX_ERROR_INVALID_PARAMETER
#define NODE(...) ((struct hotcall_node){__VA_ARGS__})

static struct hotcall_graph graph;
static struct hotcall_report report;
static uint64_t words[2];

static uint64_t inside_address(void)
{
    void *address = NULL;
    OK(HOTCALL_NOW(runtime, inside, &address));
    return (uintptr_t)address;
}

static sgx_status_t call(uint32_t id, uint64_t first, uint64_t second)
{
    return hotcall_call(runtime, id, (uint64_t[]){first, second}, 2, NULL);
}

/* Each graph begins with add(1), so the total shows whether any of it ran. */
static void begin(void)
{
    HOTCALL_GRAPH_OF (&graph) {
        HOTCALL(add, 1);
    }
    hotcall_graph_list(&graph, words, 2, 8);
    hotcall_graph_list(&graph, words, 1, 16);
}

static sgx_status_t run(void)
{
    return hotcall_run_reporting(runtime, &graph, &report);
}

static sgx_status_t run_with(struct hotcall_node node)
{
    begin();
    graph.nodes[graph.n_nodes++] = node;
    return run();
}

static void only_public_ecalls_that_are_not_excluded(void)
{
    for (uint16_t *id = (uint16_t[]){SECRET, EXCLUDED, ENTER, 0}; *id; id++) {
        REQUIRE(call(*id, 0, 0) == SGX_ERROR_ECALL_NOT_ALLOWED);
        REQUIRE(run_with(NODE(.function = *id, .mode = 1)) == SGX_ERROR_ECALL_NOT_ALLOWED);
    }
    REQUIRE(call(ENTER + 1, 0, 0) == SGX_ERROR_INVALID_FUNCTION);
    REQUIRE(call(UINT32_MAX, 0, 0) == SGX_ERROR_INVALID_FUNCTION);
    REQUIRE(run_with(NODE(.function = ENTER + 1)) == SGX_ERROR_INVALID_FUNCTION);
    REQUIRE(total() == 0);
    OK(excluded(eid));
}

static void malformed_nodes_are_refused_before_any_call(void)
{
    const struct hotcall_node nodes[] = {
        {.op = HOTCALL_OP_TRIM + 1},
        {.op = HOTCALL_OP_TRIM, .list = 1},
        {.op = HOTCALL_OP_TRIM, .list = 200},
        {.op = HOTCALL_OP_APPEND, .list = 1},
        {.op = HOTCALL_OP_APPEND, .list = 200},
        {.op = HOTCALL_OP_APPEND, .mode = HOTCALL_MAX_ARGUMENTS + 1},
        {.op = HOTCALL_OP_CALL, .in = {200}},
        {.op = HOTCALL_OP_CALL, .target = 200},
        {.op = HOTCALL_OP_CALL, .mode = 1, .list = 200},
        {.op = HOTCALL_OP_CALL, .length = 1},
        {.op = HOTCALL_OP_ADD, .in = {0, 200}},
        {.op = HOTCALL_OP_ADD, .function = 9},
        {.op = HOTCALL_OP_IF, .mode = HOTCALL_NOT_BELOW + 1},
        {.op = HOTCALL_OP_FOR_EACH, .length = 1},
        {.op = HOTCALL_OP_ELSE},
        {.op = HOTCALL_OP_BREAK},
        {.op = HOTCALL_OP_AT, .list = 2},
        {.op = HOTCALL_OP_GET, .list = 1},
        {.op = HOTCALL_OP_PUT, .list = 1, .function = 16},
        {.op = HOTCALL_OP_PUT, .function = HOTCALL_SIGNED},
    };
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        REQUIRE(run_with(nodes[i]) == REFUSED && report.node == 1);
    }
    begin();
    for (uint16_t below = HOTCALL_MAX_DEPTH + 1; below--;) {
        graph.nodes[graph.n_nodes++] = NODE(.op = HOTCALL_OP_IF, .length = below);
    }
    REQUIRE(run() == REFUSED && total() == 0);
}

static void pointers_into_the_enclave(void)
{
    uint64_t address = inside_address();
    REQUIRE(call(HOTCALL_ID_fill, address, 1) == REFUSED);
    REQUIRE(call(HOTCALL_ID_sum_wide, address, 0) == REFUSED);
    for (uint64_t count = 0; count < 2; count++) {
        begin();
        hotcall_graph_list(&graph, (void *)address, count, 8);
        REQUIRE(run() == REFUSED);
    }
    begin();
    hotcall_graph_list(&graph, (void *)8, address / 8, 8); /* only its end is in the enclave */
    REQUIRE(run() == REFUSED);

    const void *in = (const void *)address;
    const struct hotcall_program programs[] = {
        {in, graph.values, graph.lists, 1, 3, 1},
        {graph.nodes, in, graph.lists, 1, 3, 1},
        {graph.nodes, graph.values, in, 1, 3, 1},
    };
    for (size_t i = 0; i < 3; i++) {
        REQUIRE(hotcall_submit(runtime, &programs[i], NULL) == REFUSED);
    }
    REQUIRE(total() == 0);
}

static void requests_and_channels_in_the_enclave(void)
{
    uint64_t line = inside_address() & ~(uint64_t)63;
    struct hotcall_request serve = {.header = HOTCALL_SERVE, .words = {line, UINT64_MAX}};
    struct hotcall_request choose = {.header = HOTCALL_OCALLS, .words = {line, 0, 1}};
    bool attached = true;
    OK(hotcall_enter(eid, (void *)line));
    OK(hotcall_enter(eid, NULL));
    OK(hotcall_enter(eid, &serve));
    OK(hotcall_enter(eid, &choose));
    REQUIRE(choose.header == hotcall_header(HOTCALL_DONE, REFUSED));
    OK(use_cache(eid, &attached, (void *)line, 0));
    REQUIRE(!attached && total() == 0);
}

static void sizes_that_overflow(void)
{
    const uint64_t shapes[][2] = {{SIZE_MAX / 4, 8}, {2, 1UL << 63}, {SIZE_MAX, 1}, {1, 0}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        begin();
        hotcall_graph_list(&graph, words, shapes[i][0], shapes[i][1]);
        REQUIRE(run() == REFUSED);
    }
    const struct hotcall_program programs[] = {
        {graph.nodes, graph.values, graph.lists, HOTCALL_MAX_NODES + 1, 3, 1},
        {graph.nodes, graph.values, graph.lists, 1, 1UL << 61, 1},
        {graph.nodes, graph.values, graph.lists, 1, 3, HOTCALL_MAX_LISTS + 1},
    };
    for (size_t i = 0; i < 3; i++) {
        REQUIRE(hotcall_submit(runtime, &programs[i], NULL) == REFUSED);
    }
    REQUIRE(call(HOTCALL_ID_fill, (uintptr_t)words, (1UL << 62) + 1) == REFUSED && total() == 0);
}

static void an_index_out_of_range_stops_the_graph(void)
{
    uint64_t guarded[3] = {1, 2, 3};
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, 3) {
            HOTCALL_PUT(guarded, 2, i, HOTCALL(mix, HOTCALL_GET(guarded, 3, i), 0));
        }
    }
    REQUIRE(report.status == REFUSED && report.round == 2 && report.calls == 3 && guarded[2] == 3);
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL(add, HOTCALL_GET(guarded, 2, -1));
    }
    REQUIRE(report.status == REFUSED && report.calls == 0);
}

static void appending_stays_within_its_list(void)
{
    uint64_t guarded[21] = {0};
    hotcall_value values[20];
    for (uint64_t first = 0; first < 3; first++) {
        hotcall_graph_init(&graph);
        for (uint64_t i = 0; i < 20; i++) {
            values[i] = hotcall_graph_constant(&graph, 1 + i);
        }
        hotcall_value at = hotcall_graph_constant(&graph, first < 2 ? first : UINT64_MAX);
        hotcall_graph_append(&graph, hotcall_graph_list(&graph, guarded, 20, 8), at, values, 20);
        REQUIRE(run() == (first ? REFUSED : SGX_SUCCESS) && guarded[19] == 20 && !guarded[20]);
    }
    graph.lists[0].address += 4;
    REQUIRE(run() == REFUSED && report.node == 0);
}

static void trimming_stays_within_its_list(void)
{
    uint64_t padded[9] = {[2] = 1}, left = 0;
    /* Each case has a trim's `end`, its `most`, and the `end` afterwards, or 1 if it is refused. */
    const uint64_t cases[][3] = {{8, 8, 4}, {8, 3, 6}, {2, 2, 0}, {9, 2, 1}, {2, 4, 1}, {-2, 2, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        hotcall_graph_init(&graph);
        hotcall_value end = hotcall_graph_constant(&graph, cases[i][0]);
        hotcall_graph_trim(&graph, hotcall_graph_list(&graph, padded, 8, 8), end,
                           hotcall_graph_constant(&graph, cases[i][1]));
        hotcall_graph_put(&graph, hotcall_graph_list(&graph, &left, 1, 8),
                          hotcall_graph_constant(&graph, 0), end);
        REQUIRE(cases[i][2] == 1 ? run() == REFUSED : run() == SGX_SUCCESS && left == cases[i][2]);
    }
}

static void trimming_keeps_any_word_that_is_not_zero(void)
{
    enum { LENGTH = 30 };
    for (uint64_t last = 0; last < LENGTH; last++) {
        uint64_t padded[LENGTH] = {0}, left = 0;
        padded[last] = 1;
        hotcall_graph_init(&graph);
        hotcall_value end = hotcall_graph_constant(&graph, LENGTH);
        hotcall_graph_trim(&graph, hotcall_graph_list(&graph, padded, LENGTH, 8), end,
                           hotcall_graph_constant(&graph, LENGTH));
        hotcall_graph_put(&graph, hotcall_graph_list(&graph, &left, 1, 8),
                          hotcall_graph_constant(&graph, 0), end);
        REQUIRE(run() == SGX_SUCCESS && left == last / 2 * 2 + 2);
    }
}

static void endless_loops_end(void)
{
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, UINT64_MAX) {
            HOTCALL(add, 1);
        }
    }
    REQUIRE(report.status == REFUSED && total() == 0);
    begin();
    hotcall_graph_loop(&graph);
    hotcall_graph_end(&graph);
    REQUIRE(run() == REFUSED && report.node == 1 && report.round == HOTCALL_MAX_ROUNDS);
}

/* poke() stands in for another thread of the host's, at exactly the worst moment. */
static void a_graph_changed_while_it_runs(void)
{
    uint64_t address = inside_address(), secret_call = 0;
    memcpy(&secret_call, &NODE(.function = SECRET), sizeof secret_call);
    HOTCALL_GRAPH_OF (&graph) {
        HOTCALL(poke, (uint64_t *)&graph.nodes[3], secret_call);
        HOTCALL(poke, &graph.lists[0].address, address);
        HOTCALL(poke, &graph.lists[0].count, UINT64_MAX);
        HOTCALL(add, 1);
        HOTCALL_PUT(words, 2, 0, 77U);
        HOTCALL_PUT(words, 2, 2, 77U);
    }
    REQUIRE(run() == REFUSED && report.node == 5 && words[0] == 77 && total() == 1);
    REQUIRE(graph.nodes[3].function == SECRET && graph.lists[0].address == address);
}

/* The enclave keeps a validated copy, which must not vouch for anything that has changed since. */
static void a_graph_changed_between_its_runs(void)
{
    enum { NARROWER, MISALIGNED, INSIDE, FEWER_LISTS, FEWER_VALUES, HEAD, OPERAND, N_CHANGES };
    uint64_t address = inside_address();
    for (int change = 0; change < N_CHANGES; change++) {
        OK(run_with(NODE(.op = HOTCALL_OP_APPEND)));
        OK(run());
        graph.lists[0].width = change == NARROWER ? 4 : 8;
        graph.lists[0].address = change == INSIDE ? address : (uintptr_t)words;
        graph.lists[0].address += change == MISALIGNED ? 1 : 0;
        graph.n_lists = change == FEWER_LISTS ? 0 : graph.n_lists;
        graph.n_values = change == FEWER_VALUES ? 1 : graph.n_values;
        graph.nodes[1].list = change == HEAD ? 200 : 0;
        graph.nodes[1].in[HOTCALL_MAX_ARGUMENTS - 1] = change == OPERAND ? 200 : 0;
        REQUIRE(run() == REFUSED && run() == REFUSED);
    }
    REQUIRE(total() == 2L * N_CHANGES);
}

const struct named_case cases[] = {
    CASE(only_public_ecalls_that_are_not_excluded),
    CASE(malformed_nodes_are_refused_before_any_call),
    CASE(pointers_into_the_enclave),
    CASE(requests_and_channels_in_the_enclave),
    CASE(sizes_that_overflow),
    CASE(appending_stays_within_its_list),
    CASE(trimming_stays_within_its_list),
    CASE(trimming_keeps_any_word_that_is_not_zero),
    CASE(an_index_out_of_range_stops_the_graph),
    CASE(endless_loops_end),
    CASE(a_graph_changed_while_it_runs),
    CASE(a_graph_changed_between_its_runs),
    {NULL, NULL},
};
