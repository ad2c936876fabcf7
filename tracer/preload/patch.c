/* Changes pointers in loaded programs, and changes them back. Each is one aligned store, so a
 * thread that is just using one sees either value. */
#include <link.h>
#include <sys/mman.h>

#include "preload.h"

enum { PAGE_BYTES = 4096, MAX_PATCHES = 8192 };

struct patch {
    void **slot;
    void *before, *after;
};

static struct patch patches[MAX_PATCHES];
static size_t n_patches;

/* The protection of the page around `address` in this object; 0 if it is not in it. */
static int protection_in(const struct dl_phdr_info *object, const void *address)
{
    uintptr_t offset = (uintptr_t)address - object->dlpi_addr;
    int protection = 0, removed = 0;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        uintptr_t end = segment->p_vaddr + segment->p_memsz;
        if (segment->p_type == PT_LOAD && offset >= segment->p_vaddr && offset < end) {
            protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                         (segment->p_flags & PF_X ? PROT_EXEC : 0);
        }
        /* The loader protects whole pages, rounding both ends down. */
        if (segment->p_type == PT_GNU_RELRO && offset / PAGE_BYTES < end / PAGE_BYTES &&
            offset / PAGE_BYTES >= segment->p_vaddr / PAGE_BYTES) {
            removed = PROT_WRITE;
        }
    }
    return protection & ~removed;
}

static bool swap(const struct dl_phdr_info *object, void **slot, void *expected, void *value)
{
    int protection = protection_in(object, slot);
    void *page = (void *)((uintptr_t)slot / PAGE_BYTES * PAGE_BYTES);
    bool read_only = !(protection & PROT_WRITE);
    if (!protection || (read_only && mprotect(page, PAGE_BYTES, protection | PROT_WRITE))) {
        return false;
    }
    bool swapped = __atomic_compare_exchange_n(slot, &expected, value, false, __ATOMIC_SEQ_CST,
                                               __ATOMIC_SEQ_CST);
    if (read_only) {
        mprotect(page, PAGE_BYTES, protection);
    }
    return swapped;
}

static bool apply(const struct dl_phdr_info *object, void **slot, void *value, bool undoable)
{
    if (!protection_in(object, slot) || (undoable && n_patches == MAX_PATCHES)) {
        return false;
    }
    struct patch patch = {slot, *slot, value};
    if (!swap(object, slot, patch.before, value)) {
        return false;
    }
    if (undoable) {
        patches[n_patches++] = patch;
    }
    return true;
}

static int apply_if_inside(struct dl_phdr_info *object, size_t size, void *data)
{
    const struct patch *patch = data;
    (void)size;
    return apply(object, patch->slot, patch->after, true);
}

bool patch_word(void *const *slot, void *value)
{
    return dl_iterate_phdr(apply_if_inside, &(struct patch){(void **)slot, NULL, value});
}

struct walk {
    const struct replacement *replacements;
    size_t n, patched;
    const void *only; /* an address in the one object to patch, for good */
};

/* glibc relocates these entries in place; other loaders, and the vDSO, do not. */
static const void *dynamic_entry(const struct dl_phdr_info *object, ElfW(Sxword) tag, bool address)
{
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + segment->p_vaddr);
        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag) {
                uintptr_t value = entry->d_un.d_ptr;
                return (void *)(address && value < object->dlpi_addr ? value + object->dlpi_addr
                                                                     : value);
            }
        }
    }
    return NULL;
}

static void patch_table(const struct dl_phdr_info *object, struct walk *walk, ElfW(Sxword) table,
                        ElfW(Sxword) size)
{
    const ElfW(Sym) *symbols = dynamic_entry(object, DT_SYMTAB, true);
    const char *names = dynamic_entry(object, DT_STRTAB, true);
    const ElfW(Rela) *relocations = dynamic_entry(object, table, true);
    size_t n = (uintptr_t)dynamic_entry(object, size, false) / sizeof *relocations;
    for (size_t i = 0; symbols && names && relocations && i < n; i++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocations[i].r_info)];
        uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
        /* A defined symbol is the uRTS calling itself. */
        if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
            symbol->st_shndx != SHN_UNDEF) {
            continue;
        }
        for (size_t r = 0; r < walk->n; r++) {
            if (strcmp(names + symbol->st_name, walk->replacements[r].symbol) == 0) {
                void **slot = (void **)(object->dlpi_addr + relocations[i].r_offset);
                walk->patched += apply(object, slot, walk->replacements[r].function, !walk->only);
            }
        }
    }
}

static int patch_object(struct dl_phdr_info *object, size_t size, void *data)
{
    struct walk *walk = data;
    (void)size;
    if (!walk->only || protection_in(object, walk->only)) {
        patch_table(object, walk, DT_JMPREL, DT_PLTRELSZ);
        patch_table(object, walk, DT_RELA, DT_RELASZ);
    }
    return 0;
}

size_t patch_imports(const struct replacement *replacements, size_t n)
{
    struct walk walk = {replacements, n, 0, NULL};
    dl_iterate_phdr(patch_object, &walk);
    return walk.patched;
}

void patch_imports_of(const void *inside, const struct replacement *replacement)
{
    dl_iterate_phdr(patch_object, &(struct walk){replacement, 1, 0, inside});
}

/* By object, so that the patches of one that has been unloaded are simply never reached. */
static int undo_in(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (size_t i = n_patches; i-- > 0;) {
        swap(object, patches[i].slot, patches[i].after, patches[i].before);
    }
    return 0;
}

void patch_undo(void)
{
    if (n_patches) {
        dl_iterate_phdr(undo_in, NULL);
    }
    n_patches = 0;
}
