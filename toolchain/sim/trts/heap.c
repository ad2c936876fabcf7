/* malloc() for the enclave, so that its heap lies inside it and has the configured limit.
 *
 * Blocks lie one after another from the start of the heap, and the space above the last block is
 * unused. A freed block is merged with its free neighbours, and goes on the free list of its size
 * class. There are four classes for each power of two, and a bitmap shows which lists have
 * blocks. */
#include "heap.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "sgx_spinlock.h"

enum { ALIGNMENT = 16, N_CLASSES = 4 * 64, FREE = 1 };

struct block {
    size_t size_below; /* the size of the block before this one; 0 for the first */
    size_t size;       /* includes this header; FREE is added while the block is on a free list */
    /* The memory that malloc() returns starts here. Only a free block has these links. */
    struct block *next, **link;
};

enum { HEADER_BYTES = offsetof(struct block, next) };

static sgx_spinlock_t lock;
/* Where the unused space begins. Only the `size_below` of this header is valid. */
static struct block *unused;
static char *end;
static struct block *free_blocks[N_CLASSES];
static uint64_t filled_classes[N_CLASSES / 64];

void sim_heap_init(char *memory, size_t size)
{
    unused = (struct block *)memory;
    end = memory + size - HEADER_BYTES;
}

static struct block *block_at(const void *base, ptrdiff_t offset)
{
    return (struct block *)((char *)base + offset);
}

static size_t class_of(size_t size)
{
    size_t shift = (size_t)(61 - __builtin_clzl(size));
    return 4 * shift + ((size >> shift) & 3);
}

static void set_size(struct block *block, size_t size)
{
    block->size = size;
    block_at(block, (ptrdiff_t)size)->size_below = size;
}

static void add_to_free_list(struct block *block)
{
    size_t class = class_of(block->size);
    block->size += FREE;
    block->link = &free_blocks[class];
    block->next = free_blocks[class];
    if (block->next) {
        block->next->link = &block->next;
    }
    free_blocks[class] = block;
    filled_classes[class / 64] |= 1UL << class % 64;
}

static struct block *remove_from_free_list(struct block *block)
{
    block->size -= FREE;
    *block->link = block->next;
    if (block->next) {
        block->next->link = block->link;
    }
    size_t class = class_of(block->size);
    if (!free_blocks[class]) {
        filled_classes[class / 64] &= ~(1UL << class % 64);
    }
    return block;
}

static void release(struct block *block)
{
    struct block *below = block_at(block, -(ptrdiff_t)block->size_below);
    struct block *above = block_at(block, (ptrdiff_t)block->size);
    size_t size = block->size;
    if (below->size & FREE) {
        block = remove_from_free_list(below);
        size += block->size;
    }
    if (above == unused) {
        unused = block;
        return;
    }
    if (above->size & FREE) {
        size += remove_from_free_list(above)->size;
    }
    set_size(block, size);
    add_to_free_list(block);
}

/* Cuts a block in two, and returns the upper part. */
static struct block *split(struct block *block, size_t lower_size)
{
    struct block *upper = block_at(block, (ptrdiff_t)lower_size);
    set_size(upper, block->size - lower_size);
    set_size(block, lower_size);
    return upper;
}

static struct block *first_above_class(size_t class)
{
    for (size_t from = class + 1; from < N_CLASSES; from += 64 - from % 64) {
        uint64_t filled = filled_classes[from / 64] >> from % 64;
        if (filled) {
            return free_blocks[from + (size_t)__builtin_ctzl(filled)];
        }
    }
    return NULL;
}

/* Takes a block of at least `size` bytes, or returns NULL. It tries the first block of the size's
 * own class, then a larger class, and then the unused space. Only as a last resort does it search
 * the whole list of its own class. */
static struct block *take(size_t size)
{
    struct block *similar = free_blocks[class_of(size)];
    struct block *block =
        similar && similar->size > size ? similar : first_above_class(class_of(size));
    if (block) {
        return remove_from_free_list(block);
    }
    if (size <= (size_t)(end - (char *)unused)) {
        block = unused;
        set_size(block, size);
        unused = block_at(block, (ptrdiff_t)size);
        return block;
    }
    while (similar && similar->size < size) {
        similar = similar->next;
    }
    return similar ? remove_from_free_list(similar) : NULL;
}

static void *allocate(size_t alignment, size_t bytes)
{
    if (bytes > SIZE_MAX / 4 || alignment > SIZE_MAX / 4 || (alignment & (alignment - 1))) {
        errno = ENOMEM;
        return NULL;
    }
    size_t size = HEADER_BYTES + (bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT : 1) * ALIGNMENT;
    bool needs_padding = alignment > ALIGNMENT;

    sgx_spin_lock(&lock);
    struct block *block = take(needs_padding ? size + sizeof *block + alignment : size);
    if (block && needs_padding) {
        struct block *padding = block;
        uintptr_t earliest = (uintptr_t)(padding + 1) + HEADER_BYTES;
        block = split(padding, sizeof *padding + (-earliest & (alignment - 1)));
        release(padding);
    }
    if (block && block->size - size >= sizeof *block) {
        release(split(block, size));
    }
    sgx_spin_unlock(&lock);
    if (!block) {
        errno = ENOMEM;
        return NULL;
    }
    return (char *)block + HEADER_BYTES;
}

void free(void *pointer)
{
    if (pointer) {
        sgx_spin_lock(&lock);
        release(block_at(pointer, -HEADER_BYTES));
        sgx_spin_unlock(&lock);
    }
}

void *malloc(size_t size)
{
    return allocate(ALIGNMENT, size);
}

void *memalign(size_t alignment, size_t size)
{
    return allocate(alignment, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return allocate(alignment, size);
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    *result = allocate(alignment, size);
    return *result ? 0 : ENOMEM;
}

void *calloc(size_t count, size_t size)
{
    size_t bytes;
    void *pointer =
        allocate(ALIGNMENT, __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes);
    return pointer ? memset(pointer, 0, bytes) : NULL;
}

void *realloc(void *old, size_t size)
{
    if (!old) {
        return allocate(ALIGNMENT, size);
    }
    size_t usable = block_at(old, -HEADER_BYTES)->size - HEADER_BYTES;
    if (size <= usable) {
        return old;
    }
    void *pointer = allocate(ALIGNMENT, size);
    if (pointer) {
        memcpy(pointer, old, usable);
        free(old);
    }
    return pointer;
}

/* These replace libc's strndup() and strdup(), whose memory the enclave's free() does not own. */
char *strndup(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    char *copy = calloc(length + 1, 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

char *strdup(const char *text)
{
    return strndup(text, strlen(text));
}
