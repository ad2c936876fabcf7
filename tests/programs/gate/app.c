/* A program with rules as `callfold patch` writes them. Each case REQUIREs what its name says. */
#include <pthread.h>

#include "gate_u.h"

#include "../host.h"

#define NAME(function) model_##function
#include "table.h"

#include "gate_gate_u.h"

enum { FEW = 7, QUEUE = 9 };

HOTCALL_AFTER(cell_set)
{
    HOTCALL_ASK(row_sum, HOTCALL_ITS(cell_set, uint32_t, row));
}

HOTCALL_RULES(gate, 16)
{
    HOTCALL_ARRAY(cells_pick, columns, HOTCALL_READ, 1, n);
    HOTCALL_OBJECT(cells_pick, sum, HOTCALL_WRITTEN, sizeof(uint32_t));
    HOTCALL_CACHE(cells_pick, FEW, HOTCALL_LRU);
    HOTCALL_STALE(cells_pick, cell_set, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(cells_pick, row_fill, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(cells_pick, table_shift, HOTCALL_ALL);

    HOTCALL_QUEUE(QUEUE, 0);
    HOTCALL_DEFER(cell_set, 0);
    HOTCALL_DEFER(row_fill, 0);
    HOTCALL_DEFER(item_close, 0);
    HOTCALL_PREFETCH(cell_set, cell_set);

    HOTCALL_CACHE(cell_get, FEW, HOTCALL_LRU);
    HOTCALL_STALE(cell_get, cell_set, HOTCALL_WHERE(row, row), HOTCALL_WHERE(column, column));
    HOTCALL_STALE(cell_get, row_fill, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(cell_get, table_shift, HOTCALL_ALL);

    HOTCALL_CACHE(row_sum, 3, HOTCALL_FIFO);
    HOTCALL_STALE(row_sum, cell_set, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(row_sum, row_fill, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(row_sum, table_shift, HOTCALL_ALL);

    HOTCALL_CACHE(row_copy, 16, HOTCALL_LRU);
    HOTCALL_STALE(row_copy, cell_set, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(row_copy, row_fill, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(row_copy, table_shift, HOTCALL_ALL);

    HOTCALL_CACHE(cell_find, FEW, HOTCALL_LRU);
    HOTCALL_STALE(cell_find, cell_set, HOTCALL_ALL);
    HOTCALL_STALE(cell_find, row_fill, HOTCALL_ALL);
    HOTCALL_STALE(cell_find, table_shift, HOTCALL_ALL);

    HOTCALL_CACHE(cell_at, HOTCALL_BATCH, HOTCALL_LRU);
    HOTCALL_STALE(cell_at, cell_set, HOTCALL_WHERE(row, row), HOTCALL_WHERE(column, column));
    HOTCALL_STALE(cell_at, row_fill, HOTCALL_WHERE(row, row));
    HOTCALL_STALE(cell_at, table_shift, HOTCALL_ALL);

    HOTCALL_CACHE(item_age, HOTCALL_BATCH, HOTCALL_LRU);
    HOTCALL_STALE(item_age, item_close, HOTCALL_ALL);
    HOTCALL_CACHE(item_slowly, FEW, HOTCALL_LRU);
    HOTCALL_CACHE(item_half, HOTCALL_BATCH, HOTCALL_LRU);
}

static sgx_enclave_id_t eid;
static _Atomic uint64_t crossings;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
sgx_status_t __real_sgx_ecall(sgx_enclave_id_t id, int index, const void *ocalls, void *ms);
sgx_status_t __wrap_sgx_ecall(sgx_enclave_id_t id, int index, const void *ocalls, void *ms)
{
    crossings++;
    return __real_sgx_ecall(id, index, ocalls, ms);
}
// NOLINTEND(bugprone-reserved-identifier)

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33) % limit;
}

static void compare_copies(uint32_t row)
{
    unsigned char got[200], expected[sizeof got] = {0};
    size_t size = (size_t[]){0, 3, 64, 70, sizeof got}[below(5)];
    int64_t result;
    memset(got, 0xff, sizeof got);
    bool is_null = !below(8);
    OK(row_copy(eid, &result, row, is_null ? NULL : got, size));
    REQUIRE(result == model_row_copy(row, expected, size));
    REQUIRE(is_null || !memcmp(got, expected, size));
    REQUIRE(size == sizeof got || got[size] == 0xff);
}

static void random_calls_give_what_a_model_gives(void)
{
    enum { CALLS = 20000 };
    for (int i = 0; i < CALLS; i++) {
        uint32_t row = below(ROWS), column = below(2) * below(COLUMNS), kind = below(100);
        unsigned char bytes[] = {below(4), below(4), below(4)};
        int64_t result;
        int16_t sum;
        if (kind < 30) {
            OK(cell_get(eid, &result, row, column));
            REQUIRE(result == model_cell_get(row, column));
        } else if (kind < 50) {
            OK(row_sum(eid, &sum, row));
            REQUIRE(sum == model_row_sum(row));
        } else if (kind < 70) {
            compare_copies(row);
        } else if (kind < 85) {
            const char *digits = (const char *[]){"0", "1", "2", "000000003", "000000002"}[row];
            OK(cell_find(eid, &result, digits));
            REQUIRE(result == model_cell_find(digits));
        } else if (kind < 95) {
            for (uint32_t n = below(8) ? 1 : below(3 * QUEUE); n--; column = below(COLUMNS)) {
                OK(cell_set(eid, row, column, bytes[0]));
                model_cell_set(row, column, bytes[0]);
            }
        } else if (kind < 99) {
            OK(row_fill(eid, row, bytes, column % 4));
            model_row_fill(row, bytes, column % 4);
        } else {
            OK(table_shift(eid));
            model_table_shift();
        }
    }
    REQUIRE(crossings < 3 * CALLS / 4);
}

static uint64_t crossings_for_cells(const char *columns)
{
    uint64_t before = crossings;
    for (int64_t result; *columns; columns++) {
        OK(cell_get(eid, &result, 0, (uint32_t)(*columns - '0')));
    }
    return crossings - before;
}

static void a_full_cache_drops_what_was_used_least_lately(void)
{
    REQUIRE(crossings_for_cells("0123456") == FEW);
    REQUIRE(crossings_for_cells("07") == 1);
    REQUIRE(crossings_for_cells("0234567") == 0);
    REQUIRE(crossings_for_cells("1") == 1);
}

static void a_user_check_pointer_is_keyed_by_what_it_holds(void)
{
    uint8_t columns[] = {0, 1};
    uint32_t sums[4];
    OK(cell_set(eid, 0, 1, 5));
    OK(cells_pick(eid, 0, columns, 2, &sums[0]));
    OK(cells_pick(eid, 0, (uint8_t[]){0, 1}, 2, &sums[1]));
    OK(cells_pick(eid, 0, columns, 1, &sums[2]));
    columns[0] = 1;
    OK(cells_pick(eid, 0, columns, 2, &sums[3]));
    REQUIRE(!memcmp(sums, (uint32_t[]){5, 5, 0, 10}, sizeof sums) && crossings == 3);
}

static void a_call_that_fails_still_takes_the_queue_in(void)
{
    enum { MORE_THAN_THE_HEAP = 100 << 20 };
    void *large = malloc(MORE_THAN_THE_HEAP);
    int64_t result;
    OK(cell_set(eid, 1, 2, 3));
    REQUIRE(row_copy(eid, &result, 1, large, MORE_THAN_THE_HEAP) == SGX_ERROR_OUT_OF_MEMORY);
    REQUIRE(crossings == 1);
    OK(cell_get(eid, &result, 1, 2));
    REQUIRE(result == 3 && crossings == 2);
    free(large);
}

static _Atomic uint64_t n_closed;

static void *read_meanwhile(void *is_done)
{
    for (uint32_t i = 0; !*(_Atomic bool *)is_done; i++) {
        uint64_t least = n_closed, age;
        uint32_t row = i / 8 % ROWS;
        int16_t sum;
        OK(item_age(eid, &age, i % 4));
        REQUIRE(age >= i % 4 + least);
        OK(row_sum(eid, &sum, row));
        REQUIRE(sum == -(int)row);
    }
    return NULL;
}

static void readers_never_get_a_stale_answer_nor_that_of_another_call(void)
{
    for (uint32_t row = 0; row < ROWS; row++) {
        OK(cell_set(eid, row, 0, row));
    }
    _Atomic bool is_done = false;
    pthread_t readers[2];
    for (int i = 0; i < 2; i++) {
        REQUIRE(!pthread_create(&readers[i], NULL, read_meanwhile, (void *)&is_done));
    }
    for (uint64_t age; n_closed < 5000; n_closed++) {
        OK(item_age(eid, &age, 0));
        REQUIRE(age == n_closed);
        OK(item_close(eid, 4 + n_closed));
    }
    is_done = true;
    for (int i = 0; i < 2; i++) {
        REQUIRE(!pthread_join(readers[i], NULL));
    }
}

struct ages {
    uint64_t item;
};

HOTCALL_AHEAD_GRAPH(ages)
{
    HOTCALL_FOR_EACH_ROUND(ages)
    {
        HOTCALL_ASK(item_age, HOTCALL_ROUND(item));
    }
}

struct halves {
    uint64_t item;
};

HOTCALL_AHEAD_GRAPH(halves)
{
    HOTCALL_FOR_EACH_ROUND(halves)
    {
        HOTCALL_ASK(item_half, HOTCALL_ROUND(item));
    }
}

static void gather_items(uint64_t n)
{
    for (uint64_t item = 0; item < n; item++) {
        HOTCALL_GATHER(ages, item);
    }
}

/* Gives the crossings so far. It closes each `gap`th item, once it has asked about it. */
static uint64_t ask_ages(uint64_t n, uint64_t gap)
{
    for (uint64_t item = 0, age; item < n; item++) {
        OK(item_age(eid, &age, item));
        REQUIRE(age == item + item / gap);
        if (item % gap == gap - 1) {
            OK(item_close(eid, item));
        }
    }
    uint64_t so_far = crossings, n_faults;
    OK(faults(eid, &n_faults));
    REQUIRE(n_faults == 0);
    return so_far;
}

static void a_loop_asks_again_only_for_the_rounds_to_come(void)
{
    gather_items(100);
    HOTCALL_KEEP_ASKING(gate_gate, eid, ages)
    REQUIRE(ask_ages(100, 40) == 3);
}

static void a_loop_that_guesses_asks_only_once(void)
{
    gather_items(100);
    HOTCALL_ASK_AHEAD(gate_gate, eid, ages)
    REQUIRE(ask_ages(100, 40) == 1 + 60);
}

static void a_loop_that_spoils_every_answer_stops_asking(void)
{
    gather_items(HOTCALL_BATCH);
    HOTCALL_KEEP_ASKING(gate_gate, eid, ages)
    REQUIRE(ask_ages(HOTCALL_BATCH, 1) == HOTCALL_BATCH);
}

static void a_long_loop_asks_only_for_its_first_batch(void)
{
    enum { N = HOTCALL_BATCH + 100 };
    gather_items(N);
    HOTCALL_KEEP_ASKING(gate_gate, eid, ages)
    REQUIRE(ask_ages(N, N + 1) == 1 + 100);
}

HOTCALL_AHEAD_GRAPH(pairs)
{
    HOTCALL_FOR_EACH_ROUND(ages)
    {
        HOTCALL_ASK(item_age, HOTCALL_ROUND(item));
        HOTCALL_ASK(item_age, HOTCALL_OP(HOTCALL_ROUND(item), +, 1000U));
    }
}

static void a_round_that_is_under_way_is_not_asked_again(void)
{
    uint64_t age, n_faults;
    gather_items(10);
    HOTCALL_KEEP_ASKING(gate_gate, eid, pairs)
    for (uint64_t item = 0; item < 10; item++) {
        OK(item_age(eid, &age, item));
        OK(item_close(eid, item));
        OK(item_age(eid, &age, item + 1000));
    }
    OK(faults(eid, &n_faults));
    REQUIRE(n_faults == 0);
}

static void an_inner_loop_leaves_the_outer_one_asking(void)
{
    gather_items(50);
    HOTCALL_KEEP_ASKING(gate_gate, eid, ages)
    {
        for (uint64_t item = 0; item < 10; item++) {
            HOTCALL_GATHER(halves, item);
        }
        HOTCALL_KEEP_ASKING(gate_gate, eid, halves)
        for (uint64_t item = 0, half; item < 10; item++) {
            OK(item_half(eid, &half, item));
            REQUIRE(half == item / 2);
        }
        REQUIRE(ask_ages(50, 30) == 3);
    }
}

struct cells {
    uint32_t row;
    uint64_t column;
};

HOTCALL_AHEAD_GRAPH(cells)
{
    HOTCALL_FOR_EACH_ROUND(cells)
    {
        HOTCALL_ASK(cell_at, HOTCALL_ROUND(row), HOTCALL_ROUND(column));
    }
}

/* Each asks about the cell that the one before it names. */
HOTCALL_AHEAD_GRAPH(chains)
{
    HOTCALL_FOR_EACH_ROUND(cells)
    {
        HOTCALL_ASK(cell_at, 0, HOTCALL_ASK(cell_at, HOTCALL_ROUND(row), HOTCALL_ROUND(column)));
    }
}

static void gather_cells(uint32_t row)
{
    for (uint64_t column = 0; column < COLUMNS; column++) {
        HOTCALL_GATHER(cells, row, column);
    }
}

static int64_t checked_cell(uint32_t row, uint64_t column)
{
    int64_t value;
    OK(cell_at(eid, &value, row, column));
    REQUIRE(value == model_cell_get(row, (uint32_t)column));
    return value;
}

static void set_cell(uint32_t row, uint32_t column, int64_t value)
{
    OK(cell_set(eid, row, column, value));
    model_cell_set(row, column, value);
}

/* What the enclave was asked since the last time, which must have taken so many crossings. */
static uint64_t asked_in(uint64_t expected_crossings)
{
    uint64_t n;
    REQUIRE(crossings == expected_crossings);
    OK(cells_asked(eid, &n));
    crossings = 0;
    return n;
}

static void walk_row(uint32_t row)
{
    gather_cells(row);
    HOTCALL_KEEP_ASKING(gate_gate, eid, cells)
    for (uint64_t column = 0; column < COLUMNS; column++) {
        checked_cell(row, column);
    }
}

static void a_loop_that_comes_back_asks_only_for_what_is_missing(void)
{
    walk_row(1);
    REQUIRE(asked_in(1) == COLUMNS);
    set_cell(1, 3, 7);
    set_cell(1, 30, 8);
    walk_row(1);
    REQUIRE(asked_in(1) == 2);
    walk_row(2);
    REQUIRE(asked_in(1) == COLUMNS);
    OK(row_fill(eid, 2, NULL, 0));
    walk_row(2);
    REQUIRE(asked_in(1) == COLUMNS);
}

static void a_graph_whose_results_choose_its_calls_asks_for_all_again(void)
{
    for (int64_t value = 1; value < 3; value++) {
        set_cell(1, 5, value);
        gather_cells(1);
        HOTCALL_KEEP_ASKING(gate_gate, eid, chains)
        for (uint64_t column = 0; column < COLUMNS; column++) {
            checked_cell(0, (uint64_t)checked_cell(1, column));
        }
        REQUIRE(asked_in(1) == 2UL * COLUMNS);
    }
}

static void a_deferred_call_that_wakes_a_graph_follows_it_in_the_same_crossing(void)
{
    uint64_t half, n_faults;
    int16_t sum;
    for (uint64_t item = 0; item < 10; item++) {
        HOTCALL_GATHER(halves, item);
    }
    HOTCALL_ASK_AHEAD(gate_gate, eid, halves)
    {
        OK(cell_set(eid, 0, 0, 5));
        OK(row_sum(eid, &sum, 0));
        OK(item_half(eid, &half, 9));
        REQUIRE(sum == -5 && half == 4 && crossings == 1);
    }
    for (uint32_t column = 0; column < QUEUE - 1; column++) {
        OK(cell_set(eid, 1, column, 1));
    }
    gather_items(10);
    HOTCALL_ASK_AHEAD(gate_gate, eid, ages)
    OK(item_close(eid, 0));
    OK(row_sum(eid, &sum, 1));
    REQUIRE(sum == 1 - QUEUE && crossings == 2);
    OK(item_age(eid, &half, 1));
    OK(faults(eid, &n_faults));
    REQUIRE(half == 2 && n_faults == 0);
}

HOTCALL_AHEAD_GRAPH(slow)
{
    HOTCALL_FOR_EACH_ROUND(ages)
    {
        HOTCALL_ASK(item_slowly, HOTCALL_ROUND(item));
    }
}

static void *count_faults(void *n)
{
    OK(faults(eid, n));
    return NULL;
}

void meanwhile(void)
{
    uint64_t n;
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, count_faults, &n) && !pthread_join(other, NULL));
}

static void other_threads_do_not_wait_for_a_graph_that_a_deferred_call_woke(void)
{
    uint64_t item;
    alarm(60);
    gather_items(2);
    HOTCALL_ASK_AHEAD(gate_gate, eid, slow)
    {
        set_cell(0, 0, 1);
        OK(item_slowly(eid, &item, 1));
    }
    REQUIRE(item == 1 && checked_cell(0, 0) == 1);
}

struct copies {
    uint32_t row;
};

enum { LONG_ROW = 200, SHORT_ROW = 21 };

HOTCALL_AHEAD_GRAPH(copies)
{
    HOTCALL_FOR_EACH_ROUND(copies)
    {
        HOTCALL_ASK(row_copy, HOTCALL_ROUND(row), HOTCALL_OUTPUT(void *, LONG_ROW), LONG_ROW);
        HOTCALL_ASK(row_copy, HOTCALL_ROUND(row), HOTCALL_OUTPUT(void *, SHORT_ROW), SHORT_ROW);
    }
}

static void outputs_that_were_asked_ahead_come_back_whole(void)
{
    for (int i = 0; i < 200; i++) {
        for (uint32_t row = 0; row < ROWS; row++) {
            unsigned char bytes[COLUMNS] = {0};
            bytes[below(COLUMNS)] = below(3);
            OK(row_fill(eid, row, bytes, sizeof bytes));
            model_row_fill(row, bytes, sizeof bytes);
            HOTCALL_GATHER(copies, row);
        }
        crossings = 0;
        HOTCALL_ASK_AHEAD(gate_gate, eid, copies)
        for (uint32_t call = 0; call < 2 * ROWS; call++) {
            unsigned char got[LONG_ROW], expected[LONG_ROW] = {0};
            size_t size = call % 2 ? SHORT_ROW : LONG_ROW;
            int64_t result;
            memset(got, 0xff, sizeof got);
            OK(row_copy(eid, &result, call / 2, got, size));
            REQUIRE(result == model_row_copy(call / 2, expected, size));
            REQUIRE(!memcmp(got, expected, size));
        }
        REQUIRE(crossings == 1);
    }
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(random_calls_give_what_a_model_gives),
        CASE(a_full_cache_drops_what_was_used_least_lately),
        CASE(a_user_check_pointer_is_keyed_by_what_it_holds),
        CASE(a_call_that_fails_still_takes_the_queue_in),
        CASE(readers_never_get_a_stale_answer_nor_that_of_another_call),
        CASE(a_loop_asks_again_only_for_the_rounds_to_come),
        CASE(a_loop_that_guesses_asks_only_once),
        CASE(a_loop_that_spoils_every_answer_stops_asking),
        CASE(a_long_loop_asks_only_for_its_first_batch),
        CASE(a_round_that_is_under_way_is_not_asked_again),
        CASE(an_inner_loop_leaves_the_outer_one_asking),
        CASE(a_loop_that_comes_back_asks_only_for_what_is_missing),
        CASE(a_graph_whose_results_choose_its_calls_asks_for_all_again),
        CASE(a_deferred_call_that_wakes_a_graph_follows_it_in_the_same_crossing),
        CASE(other_threads_do_not_wait_for_a_graph_that_a_deferred_call_woke),
        CASE(outputs_that_were_asked_ahead_come_back_whole),
        {NULL, NULL},
    };
    eid = open_enclave();
    uint64_t n_faults;
    OK(faults(eid, &n_faults)); /* nothing is deferred before a call has succeeded */
    crossings = 0;
    run_case(cases, argc, argv);
    sgx_destroy_enclave(eid);
    puts("passed");
    return 0;
}
