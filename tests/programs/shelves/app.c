/* app [STEP] replaces items at random, and prints what it learns. Stamps go up by STEP. */
#include "../host.h"
#include "shelves_u.h"

enum { ROUNDS = 200, KEPT = 16 };

static sgx_enclave_id_t eid;
static uint32_t stamp, step = 1;
static item_t kept[KEPT];

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(state >> 33) % limit;
}

static item_t make(item_t model)
{
    item_t item = 0;
    uint32_t way = model ? below(12) : 3;
    if (way == 0) {
        OK(item_copy(eid, &item, model));
    } else if (way == 1) {
        OK(item_for_next_shelf(eid, &item, model));
    } else if (way == 2) {
        OK(item_for_first_shelf(eid, &item));
    } else {
        int64_t place;
        OK(item_new(eid, &item, below(SHELVES)));
        OK(item_place(eid, &place, item, stamp + step));
        show("place", place);
    }
    return item;
}

static void replace(item_t *old)
{
    item_t item = make(*old);
    OK(item_put(eid, item, stamp += step));
    if (*old) {
        OK(item_take(eid, *old, stamp += step));
        OK(item_free(eid, *old));
    }
    *old = item;
}

int main(int argc, char **argv)
{
    eid = open_enclave();
    step = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : step;
    for (int round = 0; round < ROUNDS; round++) {
        replace(&kept[below(KEPT)]);
        for (int look = 0; look < 2 * SHELVES; look++) {
            int64_t count;
            OK(shelf_count(eid, &count, below(SHELVES)));
            show("count", count);
        }
    }
    sgx_destroy_enclave(eid);
    return 0;
}
