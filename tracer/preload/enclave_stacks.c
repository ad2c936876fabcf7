/* Finds the stack inside a debug enclave from which an OCall was made.
 *
 * The embedded simulator says where that stack is. In the simulation mode of Intel's SDK, it is
 * found as the SDK's debugger plug-in finds it: the uRTS's frames name the TCS, the TCS leads to
 * the thread's data, and that holds the context which the OCall saved. Hardware lets no code of the
 * process read an enclave, so nothing is tried there. */
#include <elf.h>

#include "preload.h"

/* These are indexes of words, in the SDK's structures and in the frames of its uRTS. */
enum { STICKER_NUMBER, STICKER_MS = 2, STICKER_THREAD, STICKER_SAVED_RBP, STICKER_RBP = 10 };
enum { ENTRY_TCS = -10, ENTRY_THREAD = -6 };
enum { TCS_SSA = 2, TCS_THREAD_DATA = 6 };
enum { DATA_SELF, DATA_LAST_SP, DATA_STACK_TOP, DATA_STACK_LIMIT, DATA_WORDS };
enum { CONTEXT_FLAG = 4, CONTEXT_NUMBER, CONTEXT_RBP = 11, CONTEXT_WORDS = 20 };
enum { OCALL_FLAG = 0x4F434944, WORDS_SEARCHED = 96, MAX_ENTRY_FRAME_BYTES = 1 << 16 };

#define PATIENCE_NS UINT64_C(1000000000)
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))

/* The SDK unmaps an enclave even while one of its OCalls is under way. So a thread that destroys an
 * enclave first waits for those that are reading one, and no thread begins to read meanwhile. */
static _Atomic unsigned n_reading, n_destroying;

void enclave_stacks_suspend(void)
{
    int saved = errno;
    n_destroying++;
    /* A reader may never finish, if a signal handler has jumped out of it. */
    for (uint64_t began = session_now(); n_reading && session_now() - began < PATIENCE_NS;) {
        wait_for_collector();
    }
    errno = saved;
}

void enclave_stacks_resume(void)
{
    n_destroying--;
}

/* Returns the TCS that the uRTS entered, or NULL if the OCall did not come out of an enclave on
 * this thread. The uRTS's stack_sticker() lies a few words above the thunk, and is known by the
 * arguments that it keeps. Its caller is the function that entered the enclave. */
UNCHECKED static const uintptr_t *find_tcs(struct thread *self, const struct request *request)
{
    const uintptr_t *first = request->site.frame;
    if (!memory_readable(self, first, (WORDS_SEARCHED + STICKER_RBP) * sizeof *first, false)) {
        return NULL;
    }
    for (const uintptr_t *sticker = first; sticker < first + WORDS_SEARCHED; sticker++) {
        const uintptr_t *entry = (const uintptr_t *)sticker[STICKER_RBP];
        if (sticker[STICKER_MS] == (uintptr_t)request->ms &&
            (int)sticker[STICKER_NUMBER] == request->number &&
            sticker[STICKER_SAVED_RBP] == (uintptr_t)entry &&
            (uintptr_t)entry - (uintptr_t)sticker < MAX_ENTRY_FRAME_BYTES &&
            memory_readable(self, entry + ENTRY_TCS, -ENTRY_TCS * sizeof *entry, false) &&
            sticker[STICKER_THREAD] && entry[ENTRY_THREAD] == sticker[STICKER_THREAD]) {
            return (const uintptr_t *)entry[ENTRY_TCS];
        }
    }
    return NULL;
}

/* Describes the ELF image that begins at `base`. Returns false if none does. */
UNCHECKED static bool read_image(struct thread *self, uintptr_t base, struct enclave_image *image)
{
    const Elf64_Ehdr *file = (const Elf64_Ehdr *)base;
    if (!memory_readable(self, file, sizeof *file, false) ||
        memcmp(file->e_ident, ELFMAG, SELFMAG) != 0) {
        return false;
    }
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + file->e_phoff);
    if (!memory_readable(self, segments, file->e_phnum * sizeof *segments, false)) {
        return false;
    }
    *image = (struct enclave_image){.base = base};
    for (const Elf64_Phdr *segment = segments; segment < segments + file->e_phnum; segment++) {
        const uint8_t *start = (const uint8_t *)(base + segment->p_vaddr);
        if (segment->p_type == PT_GNU_EH_FRAME &&
            memory_readable(self, start, segment->p_memsz, false)) {
            image->eh_frame_header = start;
        } else if (segment->p_type == PT_LOAD &&
                   segment->p_vaddr + segment->p_memsz > image->size) {
            image->size = segment->p_vaddr + segment->p_memsz;
        }
    }
    return true;
}

/* Returns what the thread knows of a TCS or of an image, which is emptied if it may be stale. */
static struct known_enclave *known_enclave(struct thread *self, const void *key)
{
    struct known_enclave *known = &self->enclaves[(uintptr_t)key / PAGE_BYTES % KNOWN_ENCLAVES];
    unsigned now = atomic_load_explicit(&unload_count, memory_order_relaxed);
    if (known->key != key || known->unload_count != now) {
        *known = (struct known_enclave){.key = key, .unload_count = now};
    }
    return known;
}

/* A TCS holds offsets from the enclave's base, and its state save area lies on the next page. */
UNCHECKED static void read_tcs(struct thread *self, const uintptr_t *tcs,
                               struct known_enclave *known)
{
    if ((uintptr_t)tcs % PAGE_BYTES || !memory_readable(self, tcs, PAGE_BYTES, false)) {
        return;
    }
    uintptr_t base = (uintptr_t)tcs + PAGE_BYTES - tcs[TCS_SSA];
    const uintptr_t *data = (const uintptr_t *)(base + tcs[TCS_THREAD_DATA]);
    if (memory_readable(self, data, DATA_WORDS * sizeof *data, false) &&
        data[DATA_SELF] == (uintptr_t)data && read_image(self, base, &known->image)) {
        known->thread_data = data;
    }
}

UNCHECKED static bool find_in_sdk(struct thread *self, const struct request *request,
                                  struct enclave_stack *stack)
{
    const uintptr_t *tcs = find_tcs(self, request);
    if (!tcs) {
        return false;
    }
    struct known_enclave *known = known_enclave(self, tcs);
    if (!known->thread_data) {
        read_tcs(self, tcs, known);
    }
    const uintptr_t *data = known->thread_data;
    if (!data) {
        return false;
    }
    const uintptr_t *context = (const uintptr_t *)data[DATA_LAST_SP];
    uintptr_t top = data[DATA_STACK_TOP];
    if ((uintptr_t)context < data[DATA_STACK_LIMIT] ||
        (uintptr_t)context > top - CONTEXT_WORDS * sizeof *context ||
        context[CONTEXT_FLAG] != OCALL_FLAG || (int)context[CONTEXT_NUMBER] != request->number ||
        context[CONTEXT_RBP] < (uintptr_t)context || context[CONTEXT_RBP] > top - 2 * sizeof top) {
        return false;
    }
    stack->origin.frame = (const void *)context[CONTEXT_RBP];
    stack->origin.stack_top = (const void *)top;
    stack->image = known->image;
    return true;
}

static bool find_in_simulator(struct thread *self, urts_find_origin *find_origin, int number,
                              struct enclave_stack *stack)
{
    if (!find_origin(number, &stack->origin)) {
        return false;
    }
    struct known_enclave *known = known_enclave(self, stack->origin.image);
    if (!known->image.base && !read_image(self, (uintptr_t)stack->origin.image, &known->image)) {
        return false;
    }
    stack->image = known->image;
    return true;
}

/* An OCall that no ECall encloses may come from any enclave that shares its OCall table. */
static bool may_read_in_sdk(const struct thread *self, const struct call *call)
{
    bool is_enclosed = call != self->calls && !call[-1].is_ocall;
    return call->binding->is_debug && (is_enclosed || enclaves_are_all_debug());
}

struct taken_stack stack_of_ocall(struct thread *self, const struct call *call,
                                  const struct request *request)
{
    /* An OCall that the engine makes has no site, since the enclave is not waiting in it. */
    const struct urts *urts = request->site.frame ? described_urts : NULL;
    struct enclave_stack stack;
    struct taken_stack taken = {.slot = NO_SLOT};
    bool is_found = false;
    if (urts && urts->find_origin) {
        is_found = find_in_simulator(self, urts->find_origin, request->number, &stack);
        taken = is_found ? stack_in_enclave(self, request->bridge, &stack) : taken;
    } else if (urts && urts->is_sdk_simulation && may_read_in_sdk(self, call)) {
        n_reading++;
        is_found = !n_destroying && call->binding->used && find_in_sdk(self, request, &stack);
        if (is_found) {
            stack.origin.file = self->session->modules[call->binding->module].path;
            taken = stack_in_enclave(self, request->bridge, &stack);
        }
        n_reading--;
    }
    return is_found ? taken : stack_of_function(self, request->bridge);
}
