/* Overwrites function pointers in the objects that a process has loaded, and restores them. Each
 * change is one aligned store, so a thread that is using the pointer sees the old or the new
 * value. */
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "interpose.h"

enum { PAGE_BYTES = 4096, MAX_PATCHES = 8192, MOST_SEARCHED_BYTES = 64 << 20 };

struct patch {
    void **slot;
    void *before, *after;
};

static struct patch patches[MAX_PATCHES];
static size_t n_patches;

/* rt_sigprocmask reads the new mask before it checks `how`. So with an invalid `how`, it changes
 * nothing, and only tests the address. No sandbox forbids it, unlike mincore() or
 * process_vm_readv(). */
bool is_page_readable(const void *address)
{
    uintptr_t page = (uintptr_t)address / PAGE_BYTES * PAGE_BYTES;
    return page && syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) && errno == EINVAL;
}

/* Returns the PROT_ flags of the page that contains `address`, or 0 if that is not in this
 * object. */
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
        /* The loader makes whole pages of RELRO read-only, and rounds both ends down. */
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
    const struct replacement *replacement;
    bool is_undoable;
    size_t patched;
};

/* Returns the value of an entry in the object's dynamic section, or NULL if it has none. If the
 * value is an `address`, it is relocated where necessary: glibc relocates these entries in place,
 * but other loaders do not, and nobody does for the vDSO. */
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
        /* An object that defines the symbol is the uRTS, whose calls to itself are left alone. */
        if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
            symbol->st_shndx != SHN_UNDEF) {
            continue;
        }
        const struct replacement *replacement = walk->replacement;
        void **slot = (void **)(object->dlpi_addr + relocations[i].r_offset);
        if (strcmp(names + symbol->st_name, replacement->symbol) != 0) {
            continue;
        }
        /* A permanent patch takes only a slot that holds the real function, or that points into its
         * own object because it is not bound yet. Any other slot is bound to another hook, and
         * stays. */
        if (walk->is_undoable || *slot == replacement->real || protection_in(object, *slot)) {
            walk->patched += apply(object, slot, replacement->hook, walk->is_undoable);
        }
    }
}

static int patch_object(struct dl_phdr_info *object, size_t size, void *walk)
{
    (void)size;
    patch_table(object, walk, DT_JMPREL, DT_PLTRELSZ);
    patch_table(object, walk, DT_RELA, DT_RELASZ);
    return 0;
}

size_t patch_imports(const struct replacement *replacement)
{
    struct walk walk = {replacement, true, 0};
    dl_iterate_phdr(patch_object, &walk);
    return walk.patched;
}

void patch_imports_permanently(const struct replacement *replacement)
{
    dl_iterate_phdr(patch_object, &(struct walk){replacement, false, 0});
}

__attribute__((no_sanitize("address", "thread"))) static void
patch_segment(const struct dl_phdr_info *object, struct walk *walk, const ElfW(Phdr) * segment)
{
    uintptr_t start = (object->dlpi_addr + segment->p_vaddr + 7) / 8 * 8;
    uintptr_t end =
        object->dlpi_addr + segment->p_vaddr +
        (segment->p_memsz < MOST_SEARCHED_BYTES ? segment->p_memsz : MOST_SEARCHED_BYTES);
    void *real = walk->replacement->real;
    bool is_readable = false;
    for (uintptr_t at = start; at + sizeof(void *) <= end; at += sizeof(void *)) {
        void **slot = (void **)at;
        if (at == start || at % PAGE_BYTES == 0) {
            is_readable = is_page_readable(slot);
        }
        if (is_readable && *slot == real) {
            walk->patched += apply(object, slot, walk->replacement->hook, true);
        }
    }
}

static int patch_variables(struct dl_phdr_info *object, size_t size, void *data)
{
    struct walk *walk = data;
    (void)size;
    if (protection_in(object, walk->replacement->real) ||
        protection_in(object, walk->replacement->hook)) {
        return 0;
    }
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W) {
            patch_segment(object, walk, segment);
        }
    }
    return 0;
}

size_t patch_pointers(const struct replacement *replacement)
{
    struct walk walk = {replacement, true, 0};
    if (replacement->real) {
        dl_iterate_phdr(patch_variables, &walk);
    }
    return walk.patched;
}

/* Reverts the patches that lie in one object. Going through the loaded objects means that the
 * patches of an object that has been unloaded are never touched. */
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
