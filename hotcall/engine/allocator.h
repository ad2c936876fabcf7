/* The engine's allocator. Its blocks hold arguments and answers, which may be secrets, so they stay
 * out of core dumps and each is wiped when it is freed. It does not use malloc, because a signal
 * handler may make an ECall while the program is inside malloc. */
#ifndef ENGINE_ALLOCATOR_H
#define ENGINE_ALLOCATOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { N_SIZE_CLASSES = 12 };

/* A zeroed struct is a valid, empty allocator. It has no lock of its own; the engine's guards
 * it. */
struct allocator {
    char *next, *end; /* the unused part of the newest mapping for small blocks */
    struct block *free[N_SIZE_CLASSES];
    struct mapping *mappings;
};

/* Returns zeroed memory that is aligned for any type, or NULL if the system has no more. */
void *allocator_alloc(struct allocator *allocator, size_t size);
/* Wipes and frees a block. `bytes` may be NULL. */
void allocator_free(struct allocator *allocator, void *bytes);
/* Frees every block at once. */
void allocator_free_all(struct allocator *allocator);

/* A growing array of words. Those beyond the first `n` are kept zero. */
struct words {
    uint64_t *at;
    size_t n, capacity;
};

bool words_grow(struct allocator *allocator, struct words *words, size_t capacity);
void words_wipe(struct words *words);

static inline bool words_reserve(struct allocator *allocator, struct words *words, size_t capacity)
{
    return capacity <= words->capacity || words_grow(allocator, words, capacity);
}

#endif
