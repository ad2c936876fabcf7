/* Decides whether the program's pointers can be read, without ever touching them to find out. */
#include "preload.h"

enum { PAGE_SHIFT = 12 };

bool memory_on_stack(const struct thread *self, const void *address, size_t size)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), first = (uintptr_t)address;
    return self->stack_bottom <= here && here <= first && first <= self->stack_top &&
           size <= self->stack_top - first;
}

bool memory_readable(struct thread *self, const void *address, size_t size, bool proven)
{
    uintptr_t first = (uintptr_t)address, last = first + size - 1;
    if (!size || memory_on_stack(self, address, size)) {
        return true;
    }
    if (last < first) {
        return false;
    }
    /* The system call is skipped only for a page that was readable before and is `proven` too.
     * Neither is enough alone: the page may have been unmapped since, and with a wrong EDL the
     * bridge proves nothing. */
    for (uintptr_t page = first >> PAGE_SHIFT; page <= last >> PAGE_SHIFT; page++) {
        uintptr_t *known = &self->readable_pages[page % KNOWN_PAGES];
        if (!(proven && page && *known == page) &&
            !is_page_readable((const void *)(page << PAGE_SHIFT))) {
            return false;
        }
        *known = page;
    }
    return true;
}

/* Returns whether `text` can be read up to its terminator. */
bool memory_has_string(struct thread *self, const char *text, size_t character_size, bool proven)
{
    static const char terminator[sizeof(wchar_t)];
    if (character_size > sizeof terminator) {
        return false;
    }
    for (uintptr_t checked = 0;; text += character_size) {
        uintptr_t page = ((uintptr_t)text + character_size - 1) >> PAGE_SHIFT;
        if ((!page || page != checked) && !memory_readable(self, text, character_size, proven)) {
            return false;
        }
        checked = page;
        if (memcmp(text, terminator, character_size) == 0) {
            return true;
        }
    }
}
