/* Walks a stack with libunwind. It is loaded privately: as a dependency, its _Unwind_* functions
 * would take over the program's C++ exceptions. */
#define UNW_LOCAL_ONLY
#include <fcntl.h>
#include <libunwind.h>
#include <sys/resource.h>
#include <unistd.h>

#include "preload.h"

/* The names in libunwind.h are macros for the real ones. */
#define LOOK_UP(library, name) ((__typeof__(name) *)dlsym(library, URTS_TEXT(name)))

enum { OWN_FRAMES = 8 };

static __typeof__(unw_tdep_getcontext) *get_context;
static __typeof__(unw_init_local) *init_local;
static __typeof__(unw_get_reg) *get_register;
static __typeof__(unw_step) *_Atomic step;

/* libunwind opens a pipe to test addresses. At the usual low numbers it would shift the program's
 * descriptors, and after a daemon's close-all libunwind would write into the daemon's files. */
static int open_high_pipe(int fds[2], int flags)
{
    struct rlimit limit;
    int result = pipe2(fds, flags);
    for (int i = 0; i < 2 && result == 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0; i++) {
        int high = (int)(limit.rlim_cur < 1024 ? limit.rlim_cur : 1024) - 8;
        int moved = fcntl(fds[i], F_DUPFD_CLOEXEC, high);
        if (moved >= 0) {
            close(fds[i]);
            fds[i] = moved;
        }
    }
    return result;
}

/* Needs the lock. */
bool unwind_init(void)
{
    static bool tried;
    void *library = tried ? NULL : dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
    if (library) {
        get_context = LOOK_UP(library, unw_tdep_getcontext);
        init_local = LOOK_UP(library, unw_init_local);
        get_register = LOOK_UP(library, unw_get_reg);
    }
    if (library && get_context && init_local && get_register) {
        patch_imports_of((void *)init_local,
                         &(struct replacement){"pipe2", (void *)open_high_pipe});
        /* libunwind sets itself up on first use, which must not happen on two threads at once. */
        unw_context_t context;
        unw_cursor_t cursor;
        get_context(&context);
        init_local(&cursor, &context);
        step = LOOK_UP(library, unw_step);
    } else if (!tried) {
        (void)dlerror();
    }
    tried = true;
    return step;
}

static bool is_ours(uintptr_t address)
{
    extern __attribute__((visibility("hidden"))) const char __ehdr_start[], _etext[];
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
}

void unwind(void *return_address, struct unwound *stack)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t address, stack_pointer;
    int stepped = -1;
    stack->n = 0;
    if (step && get_context(&context) == 0 && init_local(&cursor, &context) == 0) {
        for (int skipped = 0; stack->n < MAX_FRAMES && (stepped = step(&cursor)) > 0;) {
            get_register(&cursor, UNW_REG_IP, &address);
            get_register(&cursor, UNW_REG_SP, &stack_pointer);
            /* A nested ECall's stack ends at the OCall's bridge: beyond that lies the enclave. */
            if (stack->n ? is_ours(address) : skipped++ > OWN_FRAMES) {
                break;
            }
            if (stack->n || address == (uintptr_t)return_address) {
                stack->addresses[stack->n] = (void *)address;
                stack->places[stack->n++] = (void *const *)stack_pointer - 1;
            }
        }
    }
    stack->is_root = stack->n && stepped == 0;
    if (!stack->n) {
        stack->addresses[0] = return_address;
        stack->places[stack->n++] = NULL;
    }
}
