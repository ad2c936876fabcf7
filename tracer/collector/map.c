/* A map from a pair of numbers to a number, on glibc's binary search tree. */
#include <search.h>
#include <stdlib.h>

#include "collector.h"

struct item {
    uint64_t a, b;
    int64_t value;
};

static int compare(const void *left, const void *right)
{
    const struct item *x = left, *y = right;
    return x->a != y->a ? (x->a > y->a) - (x->a < y->a) : (x->b > y->b) - (x->b < y->b);
}

int64_t *map_find(const struct map *map, uint64_t a, uint64_t b)
{
    struct item **found = tfind(&(struct item){a, b, 0}, &map->root, compare);
    return found ? &(*found)->value : NULL;
}

int64_t *map_at(struct map *map, uint64_t a, uint64_t b)
{
    int64_t *value = map_find(map, a, b);
    if (value) {
        return value;
    }
    struct item *item = check_allocated(malloc(sizeof *item));
    *item = (struct item){a, b, 0};
    check_allocated(tsearch(item, &map->root, compare));
    map->size++;
    return &item->value;
}

void map_clear(struct map *map)
{
    tdestroy(map->root, free);
    *map = (struct map){NULL, 0};
}
