#include <stdbool.h>

#include "shelves_t.h"

enum { ITEMS = 64 };

static bool is_taken[ITEMS];
static uint32_t shelf_of[ITEMS], last_stamps[SHELVES];
static int64_t counts[SHELVES];

/* The lowest free handle, so that they come back as other items. */
item_t item_new(uint32_t shelf)
{
    item_t item = 1;
    while (is_taken[item]) {
        item++;
    }
    is_taken[item] = true;
    shelf_of[item] = shelf % SHELVES;
    return item;
}

item_t item_copy(item_t item)
{
    return item_new(shelf_of[item]);
}

item_t item_for_next_shelf(item_t item)
{
    return item_new(shelf_of[item] + 1);
}

void item_for_first_shelf(item_t *item)
{
    *item = item_new(0);
}

void item_free(item_t item)
{
    is_taken[item] = false;
}

void item_put(item_t item, uint32_t stamp)
{
    counts[shelf_of[item]]++;
    last_stamps[shelf_of[item]] = stamp;
}

void item_take(item_t item, uint32_t stamp)
{
    counts[shelf_of[item]]--;
    last_stamps[shelf_of[item]] = stamp;
}

int64_t item_place(item_t item, uint32_t stamp)
{
    return 1000 * counts[shelf_of[item]] + (stamp - last_stamps[shelf_of[item]]);
}

int64_t shelf_count(uint32_t shelf)
{
    return counts[shelf % SHELVES];
}
