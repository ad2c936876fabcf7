/* The typed calls and the graph macros. This is built as C and as C++. */
#include "harness.h"

static struct hotcall_report report;

static void single_calls_of_every_kind(void)
{
    struct wide wide = {{1, 20, 300}};
    uint32_t values[3] = {0};
    uint64_t word = 0;
    int number = 0;
    double half = 0;
    OK(HOTCALL_NOW(runtime, negate, &number, 7));
    REQUIRE(number == -7);
    OK(HOTCALL_NOW(runtime, length, &word, "four"));
    REQUIRE(word == 4);
    OK(HOTCALL_NOW(runtime, length, &word, NULL));
    REQUIRE(word == UINT64_MAX);
    OK(HOTCALL_NOW(runtime, sum_wide, &word, wide));
    REQUIRE(word == 321);
    OK(HOTCALL_NOW(runtime, fill, values, 3));
    REQUIRE(values[2] == 3);
    OK(HOTCALL_NOW(runtime, halve, &half, 9));
    REQUIRE((int)(10 * half) == 45);
    OK(HOTCALL_NOW(runtime, ask, &number, 41));
    REQUIRE(number == 42);
    REQUIRE(requests() == 7);
    REQUIRE(route != HOTCALL_DEDICATED || hotcall_count(runtime, HOTCALL_HOT) == 7);
    REQUIRE(route != HOTCALL_ORDINARY || hotcall_count(runtime, HOTCALL_HOT) == 0);
}

static void results_feed_later_calls_in_one_transition(void)
{
    uint64_t sum = 0, letters = 0;
    double half = 0;
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL(add, HOTCALL(negate, HOTCALL(negate, 5)));
        HOTCALL_STORE(half, HOTCALL(halve, HOTCALL(halve, 10)));
        HOTCALL_STORE(letters, HOTCALL(length, "seven"));
        for (uint64_t i = 1; i < 2; i++) { /* gone by the time that the graph runs */
            struct wide wide = {{i, 20, 300}};
            HOTCALL_STORE(sum, HOTCALL(sum_wide, wide));
        }
    }
    REQUIRE(report.status == SGX_SUCCESS && report.calls == 7 && requests() == 1);
    REQUIRE(total() == 5 && (int)(10 * half) == 25 && letters == 5 && sum == 321);
}

static void map_and_for_each(void)
{
    struct __attribute__((packed)) {
        int8_t key;
        int16_t negated;
        char rest[4]; /* so that some members lie across two words */
    } rows[8] = {{1, 0, "a"}, {-2, 0, "b"}, {3, 0, "c"}, {4, 0, "d"}, {5, 0, "e"}, {6, 0, "f"}};
    struct wide wides[2] = {{{1, 2, 3}}, {{10, 20, 30}}};
    int numbers[3] = {1, -2, 3}, negated[4] = {0, 0, 0, 99};
    uint64_t sums[2] = {0};
    uint32_t grid[2][3] = {{0}};
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_MAP(negated, number, numbers, 3, HOTCALL(negate, number));
        HOTCALL_MAP(sums, wide, wides, 2, HOTCALL(sum_wide, wide));
        HOTCALL_FOR_EACH (key, rows, 3, .key) {
            HOTCALL(add, key);
        }
        HOTCALL_FOR (i, 8) {
            HOTCALL_PUT(rows, 8, i, HOTCALL(negate, HOTCALL_GET(rows, 8, i, .key)), .negated);
        }
        HOTCALL_FOR_EACH (row, grid, 2) {
            HOTCALL(fill, row, 3);
        }
    }
    OK(report.status);
    REQUIRE(negated[0] == -1 && negated[1] == 2 && negated[2] == -3 && negated[3] == 99);
    REQUIRE(sums[0] == 6 && sums[1] == 60 && total() == 2 && grid[1][2] == 3);
    for (int i = 0; i < 6; i++) {
        REQUIRE(rows[i].negated == -rows[i].key && rows[i].rest[0] == 'a' + i);
    }
}

static void branches_and_compound_predicates(void)
{
    char kinds[6] = "";
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, 5) {
            HOTCALL_IF (HOTCALL_AND(HOTCALL_IS(i, >, 2), HOTCALL(add, 1))) {
                HOTCALL_PUT(kinds, 5, i, 'a');
            } else HOTCALL_IF (HOTCALL_OR(HOTCALL_NOT(i), HOTCALL_IS(HOTCALL(negate, i), <, -1))) {
                HOTCALL_PUT(kinds, 5, i, 'b');
            } else {
                HOTCALL_PUT(kinds, 5, i, 'c');
            }
        }
    }
    REQUIRE(strcmp(kinds, "bcbaa") == 0);
    REQUIRE(total() == 2 && report.calls == 4); /* the right sides ran only when needed */
}

static void loops_with_variables_and_early_exits(void)
{
    int64_t odd_sum = 0;
    uint32_t filled[4] = {0};
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_LET(sum, (int64_t)0);
        HOTCALL_WHILE (HOTCALL_IS(sum, <, 100)) {
            HOTCALL_LET(count, HOTCALL(add, 1));
            HOTCALL_IF (HOTCALL_NOT(HOTCALL_OP(count, &, 1))) {
                HOTCALL_CONTINUE;
            }
            HOTCALL_SET(sum, HOTCALL_OP(sum, +, count));
        }
        HOTCALL_STORE(odd_sum, sum);
        HOTCALL(fill, filled, 4);
        HOTCALL_FOR (i, HOTCALL_LOAD(filled[3])) {
            HOTCALL_IF (HOTCALL_IS(i, ==, 3U)) {
                HOTCALL_BREAK;
            }
            HOTCALL(add, 100);
        }
        HOTCALL_FOR (i, HOTCALL(negate, 1)) {
            HOTCALL(add, 1000);
        }
    }
    REQUIRE(report.status == SGX_SUCCESS && odd_sum == 100 && total() == 319);
}

static void a_failure_stops_the_graph_and_says_where(void)
{
    uint32_t value = 0, *targets[3] = {&value, &value, NULL};
    unsigned line = 0;
    OK(HOTCALL_NOW(runtime, inside, (void **)&targets[2]));
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR_EACH (target, targets, 3) {
            line = __LINE__ + 1;
            HOTCALL(fill, target, 1);
        }
        HOTCALL(add, 1);
    }
    REQUIRE(report.status == SGX_ERROR_INVALID_PARAMETER && report.line == line);
    REQUIRE(report.round == 2 && report.calls == 2 && total() == 0);
}

static void each_calls_status_can_be_taken(void)
{
    uint32_t value = 0, *targets[3] = {&value, NULL, &value};
    sgx_status_t statuses[3] = {SGX_ERROR_BUSY, SGX_ERROR_BUSY, SGX_ERROR_BUSY};
    OK(HOTCALL_NOW(runtime, inside, (void **)&targets[1]));
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_MAP(statuses, target, targets, 3, HOTCALL_STATUS(HOTCALL(fill, target, 1)));
    }
    REQUIRE(report.status == SGX_SUCCESS && report.calls == 2);
    REQUIRE(!statuses[0] && statuses[1] == SGX_ERROR_INVALID_PARAMETER && !statuses[2]);
}

static void a_graph_can_be_kept(void)
{
    static struct hotcall_graph graph;
    int amount = 0;
    HOTCALL_GRAPH_OF (&graph) {
        HOTCALL(add, HOTCALL_LOAD(amount));
    }
    for (amount = 1; amount <= 4; amount++) {
        OK(hotcall_run_reporting(runtime, &graph, &report));
    }
    REQUIRE(total() == 10);
}

static void a_misbuilt_graph_does_not_run(void)
{
    unsigned line = 0;
    HOTCALL_BUNDLE (runtime, &report) {
        line = __LINE__ + 2;
        for (int i = 0; i < HOTCALL_MAX_NODES; i++) {
            HOTCALL(add, 1);
        }
    }
    REQUIRE(report.status == SGX_ERROR_INVALID_PARAMETER && report.line == line);
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL_FOR (i, 3) {
            HOTCALL(add, 1);
            break;
        }
    }
    REQUIRE(report.status == SGX_ERROR_INVALID_PARAMETER);
    HOTCALL_BUNDLE (runtime, &report) {
        HOTCALL(add, 1);
        break;
    }
    REQUIRE(report.status == SGX_ERROR_INVALID_STATE && requests() == 0);
}

const struct named_case cases[] = {
    CASE(single_calls_of_every_kind),
    CASE(results_feed_later_calls_in_one_transition),
    CASE(map_and_for_each),
    CASE(branches_and_compound_predicates),
    CASE(loops_with_variables_and_early_exits),
    CASE(a_failure_stops_the_graph_and_says_where),
    CASE(each_calls_status_can_be_taken),
    CASE(a_graph_can_be_kept),
    CASE(a_misbuilt_graph_does_not_run),
    {NULL, NULL},
};
