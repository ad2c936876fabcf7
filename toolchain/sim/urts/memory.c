/* Maps an enclave's memory. As on hardware, all of its writable memory is shared with forked
 * children. */
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "enclave.h"

enum { PAGE_BYTES = 4096 };

/* Defined only in a program that is built with AddressSanitizer. */
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *start, size_t size);

static void *map_shared(size_t size)
{
    int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static uintptr_t page_of(uintptr_t address)
{
    return address - address % PAGE_BYTES;
}

/* Replaces private pages with shared pages of the same contents. The copy is not instrumented,
 * since it reads a sanitizer's red zones too. It skips zeroes, so that a large array costs no
 * memory until it is used. */
__attribute__((no_sanitize("address", "thread"))) static bool share(uintptr_t start, size_t size)
{
    uint64_t *copy = map_shared(size);
    const volatile uint64_t *words = (const uint64_t *)start;
    if (!copy) {
        return false;
    }
    for (size_t i = 0; i < size / sizeof *words; i++) {
        if (words[i]) {
            copy[i] = words[i];
        }
    }
    if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start) == MAP_FAILED) {
        munmap(copy, size);
        return false;
    }
    return true;
}

/* Makes the library's writable segments shared. The GOT stays private and read-only: every symbol
 * is bound by now, so the processes' copies of it never differ. */
static bool share_globals(struct enclave *enclave)
{
    Dl_info library;
    if (!dladdr(enclave->image, &library)) {
        return false;
    }
    uintptr_t base = (uintptr_t)library.dli_fbase, constant_end = 0;
    const Elf64_Ehdr *header = library.dli_fbase;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + header->e_phoff);
    for (const Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++) {
        if (each->p_type == PT_GNU_RELRO) {
            constant_end = page_of(each->p_vaddr + each->p_memsz);
        }
    }
    for (const Elf64_Phdr *each = segments; each < segments + header->e_phnum; each++) {
        uintptr_t start = each->p_vaddr < constant_end ? constant_end : page_of(each->p_vaddr);
        uintptr_t end = page_of(each->p_vaddr + each->p_memsz + PAGE_BYTES - 1);
        bool is_writable = each->p_type == PT_LOAD && (each->p_flags & PF_W);
        if (is_writable && start < end && !share(base + start, end - start)) {
            return false;
        }
        /* Segments are sorted by address, so the last one sets the size. */
        if (each->p_type == PT_LOAD) {
            enclave->segments = library.dli_fbase;
            enclave->segments_size = end;
        }
    }
    return true;
}

/* Has the kernel count the processes that have the enclave, by attaching a System V segment that
 * forked children inherit. The kernel removes the segment when the last process detaches, even by
 * exec, _exit or a signal. Unlike a descriptor, the attachment survives when a daemon closes all of
 * its files. */
static void count_holders(struct enclave *enclave)
{
    enclave->holders_id = shmget(IPC_PRIVATE, 1, 0444);
    if (enclave->holders_id >= 0) {
        void *address = shmat(enclave->holders_id, NULL, SHM_RDONLY);
        enclave->holders = (intptr_t)address == -1 ? NULL : address;
        shmctl(enclave->holders_id, IPC_RMID, NULL);
    }
}

bool memory_detach(struct enclave *enclave)
{
    struct shmid_ds segment;
    int saved = errno;
    bool is_last = enclave->holders && shmdt(enclave->holders) == 0 &&
                   shmctl(enclave->holders_id, IPC_STAT, &segment) != 0;
    errno = saved;
    return is_last;
}

bool memory_map(struct enclave *enclave)
{
    const struct sim_config *config = enclave->image->config;
    size_t stride = SIM_GUARD_BYTES + config->stack_bytes;
    enclave->memory_size = config->heap_bytes + config->threads * stride;
    enclave->memory = map_shared(enclave->memory_size);
    enclave->shared_size = sizeof *enclave->shared + config->threads * sizeof(struct tcs);
    enclave->shared = map_shared(enclave->shared_size);
    enclave->visits = calloc(config->threads, sizeof *enclave->visits);
    if (!enclave->memory || !enclave->shared || !enclave->visits || !share_globals(enclave)) {
        return false;
    }
    for (size_t i = 0; i < config->threads; i++) {
        char *guard = enclave->memory + config->heap_bytes + i * stride;
        mprotect(guard, SIM_GUARD_BYTES, PROT_NONE);
        enclave->shared->threads[i].stack_top = guard + stride;
        sem_init(&enclave->shared->threads[i].event, true, 0);
    }
    count_holders(enclave);
    return true;
}

void memory_unmap(struct enclave *enclave)
{
    if (enclave->memory) {
        munmap(enclave->memory, enclave->memory_size);
    }
    if (enclave->shared) {
        munmap(enclave->shared, enclave->shared_size);
    }
    free(enclave->visits);
}

/* AddressSanitizer's shadow memory is private to each process. Without this, the child's copy would
 * go on showing the frames that the parent's threads had on the enclave's stacks. */
void memory_after_fork(const struct enclave *enclave)
{
    size_t heap_bytes = enclave->image->config->heap_bytes;
    if (__asan_unpoison_memory_region) {
        __asan_unpoison_memory_region(enclave->memory + heap_bytes,
                                      enclave->memory_size - heap_bytes);
    }
}
