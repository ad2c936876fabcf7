#include "store.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    struct entry *next;
    uint8_t name[NAME_SIZE];
    size_t size;
    uint8_t value[];
};

/* Names are hashes already, so their first byte will do for a bucket. */
static struct entry *buckets[256];

static struct entry **find(const uint8_t *name)
{
    struct entry **link = &buckets[name[0]];
    while (*link && memcmp((*link)->name, name, NAME_SIZE) != 0) {
        link = &(*link)->next;
    }
    return link;
}

static void put(struct entry **link, const struct message *message, size_t size)
{
    struct entry *next = *link ? (*link)->next : NULL;
    struct entry *entry = realloc(*link, sizeof *entry + size);
    if (!entry) {
        errx(1, "out of memory");
    }
    entry->next = next;
    entry->size = size;
    memcpy(entry->name, message->name, NAME_SIZE);
    memcpy(entry->value, message->value, size);
    *link = entry;
}

size_t store_answer(struct message *message, size_t length)
{
    struct entry **link = find(message->name);
    if (message->operation == PUT) {
        put(link, message, length - sizeof *message);
        message->operation = STORED;
    } else if (*link) {
        memcpy(message->value, (*link)->value, (*link)->size);
        message->operation = FOUND;
        return sizeof *message + (*link)->size;
    } else {
        message->operation = MISSING;
    }
    return sizeof *message;
}
