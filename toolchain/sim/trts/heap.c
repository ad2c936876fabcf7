/* malloc() for the enclave, so that its heap lies inside it and has the configured limit.
 * Blocks come in size classes, four to each power of two, and are never merged. */
#include "heap.h"

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "sgx_spinlock.h"

enum { ALIGNMENT = 16, N_CLASSES = 4 * 64 };

/* Lies just before what the caller gets. */
struct header {
    size_t capacity; /* the size of the class */
    size_t padding;  /* skipped at the start of the block, for alignment */
};

static sgx_spinlock_t lock;
static char *unused, *end;
static void *free_blocks[N_CLASSES];

void sim_heap_init(char *memory, size_t size)
{
    unused = memory;
    end = memory + size;
}

/* Rounds `*size` up to its class. */
static size_t class_of(size_t *size)
{
    size_t below = (*size < 80 ? 80 : *size) - 1;
    size_t shift = (size_t)(61 - __builtin_clzl(below));
    *size = ((below >> shift) + 1) << shift;
    return 4 * shift + ((below >> shift) & 3);
}

static void *allocate(size_t alignment, size_t size)
{
    if (size > SIZE_MAX / 4 || alignment > SIZE_MAX / 4 || (alignment & (alignment - 1))) {
        errno = ENOMEM;
        return NULL;
    }
    alignment = alignment < ALIGNMENT ? ALIGNMENT : alignment;
    size_t capacity = size + alignment;
    void **list = &free_blocks[class_of(&capacity)];

    sgx_spin_lock(&lock);
    char *block = *list;
    if (block) {
        *list = *(void **)block;
    } else if (capacity <= (size_t)(end - unused)) {
        block = unused;
        unused += capacity;
    }
    sgx_spin_unlock(&lock);
    if (!block) {
        errno = ENOMEM;
        return NULL;
    }
    size_t padding = -((uintptr_t)block + sizeof(struct header)) & (alignment - 1);
    struct header *header = (struct header *)(block + padding);
    *header = (struct header){capacity, padding};
    return header + 1;
}

void free(void *pointer)
{
    if (!pointer) {
        return;
    }
    struct header *header = (struct header *)pointer - 1;
    size_t capacity = header->capacity;
    void **block = (void **)((char *)header - header->padding);
    void **list = &free_blocks[class_of(&capacity)];
    sgx_spin_lock(&lock);
    *block = *list;
    *list = block;
    sgx_spin_unlock(&lock);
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
    const struct header *header = (struct header *)old - 1;
    size_t usable = header->capacity - header->padding - sizeof *header;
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

/* The host's versions would return memory that our free() does not own. */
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
