/* What the classifier needs from lib/util.c, lib/random.c and lib/vlog.c, which themselves need
 * an operating system. */
#include <config.h>

#include "flowtable_t.h"
#include "openvswitch/vlog.h"
#include "random.h"
#include "util.h"
#include "xorshift.h"

enum { MESSAGE_SIZE = 256 };

OVS_NO_RETURN static void die(const char *message)
{
    ft_fatal(message);
    abort();
}

void ovs_assert_failure(const char *where, const char *function, const char *condition)
{
    char message[MESSAGE_SIZE];
    (void)snprintf(message, sizeof message, "%s: assertion %s failed in %s()", where, condition,
                   function);
    die(message);
}

static void *must_have(void *memory)
{
    if (!memory) {
        die("out of memory");
    }
    return memory;
}

void *xmalloc(size_t size)
{
    return must_have(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return must_have(count && size ? calloc(count, size) : malloc(1));
}

void *xzalloc(size_t size)
{
    return xcalloc(1, size);
}

void *xrealloc(void *old, size_t size)
{
    return must_have(realloc(old, size ? size : 1));
}

void *xmemdup(const void *data, size_t size)
{
    void *copy = xmalloc(size);
    nullable_memcpy(copy, data, size);
    return copy;
}

/* The block's real address is kept just below the aligned one. */
void *xzalloc_cacheline(size_t size)
{
    char *block = xzalloc(sizeof(void *) + CACHE_LINE_SIZE + size);
    char *start = block + sizeof(void *);
    void **aligned = (void **)(start + PAD_SIZE((uintptr_t)start, CACHE_LINE_SIZE));
    aligned[-1] = block;
    return aligned;
}

void free_cacheline(void *aligned)
{
    if (aligned) {
        free(((void **)aligned)[-1]);
    }
}

/* Only writers ask, for the bases of hash tables. The seed is fixed so that a recording can be
 * replayed. */
uint32_t random_uint32(void)
{
    static uint32_t state = XORSHIFT_SEED;
    return xorshift(&state);
}

/* The enclave has no log. Each file registers a module for it, from a constructor, but the only
 * message in the code that is linked is a debugging one about hash collisions. */
void vlog_insert_module(struct ovs_list *module OVS_UNUSED)
{
}

void vlog_rate_limit(const struct vlog_module *module OVS_UNUSED, enum vlog_level level OVS_UNUSED,
                     struct vlog_rate_limit *limit OVS_UNUSED, const char *format OVS_UNUSED, ...)
{
}

/* A merge sort. Its one caller sorts a vector that is nearly in order, which takes linear time. */
static void merge_sort(char *base, char *scratch, size_t count, size_t size,
                       int (*compare)(const void *, const void *))
{
    for (size_t width = 1; width < count; width *= 2) {
        for (size_t start = 0; start + width < count; start += 2 * width) {
            char *out = base + start * size;
            char *right = out + width * size;
            char *right_end = base + MIN(start + 2 * width, count) * size;
            if (compare(right - size, right) <= 0) {
                continue;
            }
            char *left = memcpy(scratch, out, width * size);
            for (char *left_end = left + width * size; left < left_end; out += size) {
                char **next = right < right_end && compare(right, left) < 0 ? &right : &left;
                memcpy(out, *next, size);
                *next += size;
            }
        }
    }
}

void shim_stable_sort(void *base, size_t count, size_t size,
                      int (*compare)(const void *, const void *))
{
    char *scratch = xcalloc(count, size);
    merge_sort(base, scratch, count, size, compare);
    free(scratch);
}
