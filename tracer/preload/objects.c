/* Finds the loaded ELF object that holds an address. */
#include "objects.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

#ifdef DLFO_EH_SEGMENT_TYPE

/* _dl_find_object() takes no lock. dl_iterate_phdr() takes one, which a forked child may inherit as
 * held. */
bool object_at(uintptr_t address, struct object *object)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found)) {
        return false;
    }
    const struct link_map *map = found.dlfo_link_map;
    *object = (struct object){map->l_name, map->l_addr, found.dlfo_map_start, found.dlfo_eh_frame};
    return true;
}

#else /* before glibc 2.35 */

struct search {
    uintptr_t address;
    struct object *object;
};

static int describe(struct dl_phdr_info *loaded, size_t size, void *data)
{
    const struct search *search = data;
    struct object *object = search->object;
    bool has_address = false;
    (void)size;
    *object = (struct object){loaded->dlpi_name, loaded->dlpi_addr, NULL, NULL};
    for (const ElfW(Phdr) *segment = loaded->dlpi_phdr;
         segment < loaded->dlpi_phdr + loaded->dlpi_phnum; segment++) {
        uintptr_t start = loaded->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME) {
            object->eh_frame_header = (const uint8_t *)start;
        } else if (segment->p_type == PT_LOAD) {
            object->start = object->start ? object->start : (const void *)start;
            has_address |= search->address - start < segment->p_memsz;
        }
    }
    return has_address;
}

bool object_at(uintptr_t address, struct object *object)
{
    return dl_iterate_phdr(describe, &(struct search){address, object});
}

#endif

static bool has_go_note(const char *at, const char *end)
{
    while (at + sizeof(ElfW(Nhdr)) + sizeof "Go" <= end) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)at;
        if (!memcmp(note + 1, "Go", sizeof "Go")) {
            return true;
        }
        at += sizeof *note + ((note->n_namesz + 3UL) & ~3UL) + ((note->n_descsz + 3UL) & ~3UL);
    }
    return false;
}

/* Go's linker leaves its build id in a note. */
bool object_has_go_code(const struct object *object)
{
    const ElfW(Ehdr) *file = object->start;
    if (memcmp(file->e_ident, ELFMAG, SELFMAG) != 0) {
        return false;
    }
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)((const char *)file + file->e_phoff);
    for (const ElfW(Phdr) *segment = segments; segment < segments + file->e_phnum; segment++) {
        const char *start = (const char *)(object->bias + segment->p_vaddr);
        if (segment->p_type == PT_NOTE && has_go_note(start, start + segment->p_memsz)) {
            return true;
        }
    }
    return false;
}
