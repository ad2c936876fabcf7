/* Small blocks have sizes that are powers of two. They are cut from shared mappings, and reused
 * through one free list for each size. A block is wiped when it is freed, so it is already zero
 * when it is handed out again. */
#include "allocator.h"

#include <string.h>

#include "../untrusted/undumped.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(bytes, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(bytes, size) (void)0
#endif

enum {
    SMALLEST = 32,
    LARGEST = SMALLEST << (N_SIZE_CLASSES - 1), /* a larger block gets its own mapping */
    MAPPING_BYTES = 4 * LARGEST,
};

/* This header lies just before the bytes that allocator_alloc() returns. */
struct block {
    _Alignas(max_align_t) size_t size;
    struct block *next_free;
};

struct mapping {
    _Alignas(max_align_t) struct mapping *next;
    struct mapping **link; /* the list's pointer to this mapping, for unlinking it */
    size_t size;
};

static void *add_mapping(struct allocator *allocator, size_t usable)
{
    struct mapping *mapping = map_undumped(sizeof *mapping + usable);
    if (!mapping) {
        return NULL;
    }
    *mapping =
        (struct mapping){allocator->mappings, &allocator->mappings, sizeof *mapping + usable};
    if (mapping->next) {
        mapping->next->link = &mapping->next;
    }
    allocator->mappings = mapping;
    return mapping + 1;
}

static void remove_mapping(struct mapping *mapping)
{
    *mapping->link = mapping->next;
    if (mapping->next) {
        mapping->next->link = mapping->link;
    }
    ASAN_UNPOISON_MEMORY_REGION(mapping, mapping->size);
    munmap(mapping, mapping->size);
}

/* Returns the smallest class whose blocks hold `whole` bytes, which include the block's header. */
static unsigned size_class(size_t whole)
{
    return whole <= SMALLEST ? 0 : 64 - (unsigned)__builtin_clzl((whole - 1) / SMALLEST);
}

static struct block *alloc_small(struct allocator *allocator, unsigned class)
{
    struct block *block = allocator->free[class];
    if (block) {
        allocator->free[class] = block->next_free;
        return block;
    }
    size_t whole = (size_t)SMALLEST << class;
    if ((size_t)(allocator->end - allocator->next) < whole) {
        char *fresh = add_mapping(allocator, MAPPING_BYTES);
        if (!fresh) {
            return NULL;
        }
        allocator->next = fresh;
        allocator->end = fresh + MAPPING_BYTES;
    }
    block = (struct block *)allocator->next;
    allocator->next += whole;
    ASAN_POISON_MEMORY_REGION(block + 1, whole - sizeof *block);
    return block;
}

void *allocator_alloc(struct allocator *allocator, size_t size)
{
    size_t whole = sizeof(struct block) + size;
    struct block *block = whole <= LARGEST ? alloc_small(allocator, size_class(whole))
                                           : add_mapping(allocator, whole);
    if (!block) {
        return NULL;
    }
    block->size = size;
    ASAN_UNPOISON_MEMORY_REGION(block + 1, size);
    return block + 1;
}

void allocator_free(struct allocator *allocator, void *bytes)
{
    if (!bytes) {
        return;
    }
    struct block *block = (struct block *)bytes - 1;
    size_t whole = sizeof *block + block->size;
    explicit_bzero(bytes, block->size);
    if (whole > LARGEST) {
        remove_mapping((struct mapping *)block - 1);
        return;
    }
    ASAN_POISON_MEMORY_REGION(bytes, block->size);
    block->next_free = allocator->free[size_class(whole)];
    allocator->free[size_class(whole)] = block;
}

void allocator_free_all(struct allocator *allocator)
{
    while (allocator->mappings) {
        remove_mapping(allocator->mappings);
    }
    *allocator = (struct allocator){0};
}

bool words_grow(struct allocator *allocator, struct words *words, size_t capacity)
{
    capacity += capacity / 2;
    uint64_t *larger = allocator_alloc(allocator, capacity * sizeof *larger);
    if (!larger) {
        return false;
    }
    if (words->n) {
        memcpy(larger, words->at, words->n * sizeof *larger);
    }
    allocator_free(allocator, words->at);
    words->at = larger;
    words->capacity = capacity;
    return true;
}

void words_wipe(struct words *words)
{
    if (words->n) {
        explicit_bzero(words->at, words->n * sizeof *words->at);
        words->n = 0;
    }
}
