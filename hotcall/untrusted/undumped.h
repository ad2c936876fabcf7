/* Memory for arguments and answers, which may be secrets. */
#ifndef HOTCALL_UNDUMPED_H
#define HOTCALL_UNDUMPED_H

#include <stddef.h>
#include <sys/mman.h>

/* Maps zeroed pages, and asks the kernel to leave them out of core dumps. Returns NULL if no pages
 * can be mapped. */
static inline void *map_undumped(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return NULL;
    }
    madvise(pages, size, MADV_DONTDUMP);
    return pages;
}

#endif
