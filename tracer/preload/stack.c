/* Takes stacks with libunwind. Each is sent to the collector once, and then named by a slot. */
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload.h"

enum { OWN_FRAMES = 8 };

static int (*unw_backtrace)(void **addresses, int size);
static __thread __attribute__((tls_model("initial-exec"))) bool unwinding;

/* libunwind opens a pipe to test addresses. At the usual low numbers it would shift the program's
 * descriptors, and after a daemon's close-all libunwind would write into the daemon's files. */
EXPORT int pipe2(int fds[2], int flags)
{
    int result = (int)syscall(SYS_pipe2, fds, flags);
    struct rlimit limit;
    if (result == 0 && unwinding && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        int high = (int)(limit.rlim_cur < 1024 ? limit.rlim_cur : 1024) - 8;
        for (int i = 0; i < 2; i++) {
            int moved = fcntl(fds[i], F_DUPFD_CLOEXEC, high);
            if (moved >= 0) {
                close(fds[i]);
                fds[i] = moved;
            }
        }
    }
    return result;
}

/* Loaded privately: as a dependency, its _Unwind_* functions would take over C++ exceptions. */
static void load_libunwind(void)
{
    void *library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    unw_backtrace = library ? (int (*)(void **, int))dlsym(library, "unw_backtrace") : NULL;
    if (!unw_backtrace) {
        (void)dlerror();
        session->no_unwinder = true;
    }
}

void stack_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_libunwind);
}

static uint32_t module_index(const char *name)
{
    char path[PATH_MAX] = "";
    if (!realpath(*name ? name : "/proc/self/exe", path)) {
        return UNKNOWN_MODULE;
    }
    for (uint32_t i = 0; i < session->n_modules && i < MAX_MODULES; i++) {
        if (session->modules[i].ready && strcmp(session->modules[i].path, path) == 0) {
            return i;
        }
    }
    uint32_t index = session->n_modules++;
    if (index >= MAX_MODULES) {
        return UNKNOWN_MODULE;
    }
    memcpy(session->modules[index].path, path, sizeof path);
    session->modules[index].ready = true;
    return index;
}

struct search {
    void *const *addresses;
    struct stack_record *record;
};

static int place_frames(struct dl_phdr_info *object, size_t size, void *data)
{
    const struct search *search = data;
    uint32_t module = UNKNOWN_MODULE;
    (void)size;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr;
         segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        for (uint32_t i = 0; segment->p_type == PT_LOAD && i < search->record->n_frames; i++) {
            uintptr_t address = (uintptr_t)search->addresses[i] - object->dlpi_addr;
            if (address - segment->p_vaddr < segment->p_memsz) {
                module = module == UNKNOWN_MODULE ? module_index(object->dlpi_name) : module;
                search->record->frames[i] = (struct stack_frame){module, address};
            }
        }
    }
    return 0;
}

static bool send(struct thread *self, uint32_t slot, void *const *addresses, size_t n)
{
    size_t size = sizeof(struct stack_record) + n * sizeof(struct stack_frame);
    struct stack_record *record = ring_reserve(self, RECORD_STACK, size, false);
    if (!record) {
        return false;
    }
    record->slot = slot;
    record->n_frames = (uint32_t)n;
    for (size_t i = 0; i < n; i++) {
        record->frames[i] = (struct stack_frame){UNKNOWN_MODULE, (uintptr_t)addresses[i]};
    }
    dl_iterate_phdr(place_frames, &(struct search){addresses, record});
    ring_publish(self, &record->head);
    return true;
}

static uint16_t intern(struct thread *self, void *const *addresses, size_t n)
{
    uint64_t hash = n;
    for (size_t i = 0; i < n; i++) {
        hash = (hash ^ hash >> 29 ^ (uintptr_t)addresses[i]) * 0x9e3779b97f4a7c15;
    }
    hash |= 1; /* 0 marks an empty slot */
    if (self->n_stacks > STACK_SLOTS * 3 / 4) {
        memset(self->stack_hashes, 0, sizeof self->stack_hashes);
        self->n_stacks = 0;
    }
    uint32_t slot = (hash >> 40) % STACK_SLOTS;
    while (self->stack_hashes[slot] && self->stack_hashes[slot] != hash) {
        slot = (slot + 1) % STACK_SLOTS;
    }
    if (!self->stack_hashes[slot]) {
        if (!send(self, slot, addresses, n)) {
            return NO_SLOT;
        }
        self->stack_hashes[slot] = hash;
        self->n_stacks++;
    }
    return (uint16_t)slot;
}

/* A nested ECall's stack ends at the OCall's bridge: beyond it are the uRTS and the enclave. */
static size_t depth_of(void *const *addresses, size_t n)
{
    extern __attribute__((visibility("hidden"))) const char __ehdr_start[], _etext[];
    size_t depth = 1;
    while (depth < n && depth < MAX_FRAMES &&
           (uintptr_t)addresses[depth] - (uintptr_t)__ehdr_start >=
               (uintptr_t)_etext - (uintptr_t)__ehdr_start) {
        depth++;
    }
    return depth;
}

uint16_t stack_of_caller(struct thread *self, void *return_address)
{
    void *addresses[OWN_FRAMES + MAX_FRAMES];
    unwinding = true;
    int n = unw_backtrace ? unw_backtrace(addresses, OWN_FRAMES + MAX_FRAMES) : 0;
    unwinding = false;
    for (int first = 0; first < n && first <= OWN_FRAMES; first++) {
        if (addresses[first] == return_address) {
            return intern(self, addresses + first,
                          depth_of(addresses + first, (size_t)(n - first)));
        }
    }
    return intern(self, &return_address, 1);
}

uint16_t stack_of_function(struct thread *self, void *function)
{
    void *inside = (char *)function + 1; /* frames are looked up one byte back */
    return intern(self, &inside, 1);
}
