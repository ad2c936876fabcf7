/* Unwinds a stack, and notes each word that it relied on, so that stack.c can later check those
 * words instead of unwinding again.
 *
 * No library will do here. libgcc's unwinder crashes on an invalid return address, and libunwind
 * tests addresses through mincore() and a pipe that the program could take over. */
#include "cfi.h"
#include "objects.h"
#include "preload.h"

enum { OWN_FRAMES = 8 };

struct value {
    uintptr_t bits;
    const uintptr_t *place; /* where the value was loaded from; NULL once that is a check */
    bool is_known;
};

struct walk {
    struct thread *thread;
    struct unwound *stack;
    struct value registers[CFI_REGISTERS + 1]; /* the last is the CFA */
    uintptr_t readable_page;
    const struct enclave_stack *enclave; /* NULL on the host's stack */
};

/* These rules serve for code that has no CFI but keeps a frame pointer, such as Go's. */
static const struct cfi_row by_frame_pointer = {
    .cfa = {CFI_SUM, CFI_RBP, 16},
    .registers = {[CFI_RBP] = {CFI_LOAD, CFI_CFA, -16}, [CFI_RIP] = {CFI_LOAD, CFI_CFA, -8}},
};

static bool is_readable(struct walk *walk, const uintptr_t *place)
{
    uintptr_t address = (uintptr_t)place;
    if (walk->enclave) {
        const struct urts_ocall_origin *origin = &walk->enclave->origin;
        return address >= (uintptr_t)origin->frame && address < (uintptr_t)origin->stack_top;
    }
    return address / PAGE_BYTES == walk->readable_page ||
           memory_readable(walk->thread, place, sizeof *place, false);
}

__attribute__((no_sanitize("address", "thread"))) static struct value load(struct walk *walk,
                                                                           uintptr_t address)
{
    const uintptr_t *place = (const uintptr_t *)address;
    if (address % sizeof *place || !is_readable(walk, place)) {
        return (struct value){0};
    }
    walk->readable_page = address / PAGE_BYTES;
    return (struct value){*place, place, true};
}

/* Adds the word that a value was loaded from to the stack's checks. Returns false if the value is
 * not known, or if the list of checks is full. */
static bool rely_on(struct walk *walk, struct value *value)
{
    struct unwound *stack = walk->stack;
    if (value->place) {
        if (stack->n_checks == MAX_CHECKS) {
            return false;
        }
        stack->checks[stack->n_checks++] = (struct stack_check){value->place, value->bits};
        value->place = NULL;
    }
    return value->is_known;
}

static struct value apply(struct walk *walk, struct cfi_rule rule)
{
    if ((rule.kind != CFI_SUM && rule.kind != CFI_LOAD) ||
        !rely_on(walk, &walk->registers[rule.base])) {
        return (struct value){0};
    }
    uintptr_t sum = walk->registers[rule.base].bits + (uintptr_t)(intptr_t)rule.offset;
    return rule.kind == CFI_LOAD ? load(walk, sum) : (struct value){sum, NULL, true};
}

/* Moves the registers to the caller's frame. Returns false if that cannot be found. */
static bool step(struct walk *walk, const struct cfi_row *row)
{
    struct value next[CFI_REGISTERS], *cfa = &walk->registers[CFI_CFA];
    *cfa = (struct value){0};
    *cfa = apply(walk, row->cfa);
    if (!rely_on(walk, cfa) || row->registers[CFI_RIP].kind == CFI_SAME) {
        return false;
    }
    for (size_t i = 0; i < CFI_REGISTERS; i++) {
        if (row->registers[i].kind != CFI_SAME) {
            next[i] = apply(walk, row->registers[i]);
        }
    }
    walk->registers[CFI_RSP] = *cfa;
    for (size_t i = 0; i < CFI_REGISTERS; i++) {
        if (row->registers[i].kind != CFI_SAME) {
            walk->registers[i] = next[i];
        }
    }
    return true;
}

static bool is_ours(uintptr_t address)
{
    extern __attribute__((visibility("hidden"))) const char __ehdr_start[], _etext[];
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
}

/* Returns whether rbp is safe to follow. The noted words must stay readable, and a stale rbp may
 * point into a stack that is about to be unmapped. Go's frame pointers lead to a goroutine's stack,
 * which stays mapped. */
static bool may_follow_frame_pointer(const struct walk *walk, const struct object *object)
{
    const struct value *rbp = &walk->registers[CFI_RBP];
    return (rbp->bits >= walk->registers[CFI_RSP].bits &&
            memory_on_stack(walk->thread, (const void *)rbp->bits, 2 * sizeof(void *))) ||
           object_has_go_code(object);
}

static void walk_up(struct walk *walk)
{
    struct unwound *stack = walk->stack;
    struct value *pc = &walk->registers[CFI_RIP];
    bool was_interrupted = false, by_rbp = false, has_used_rbp = false;
    for (size_t turns = 0; turns < OWN_FRAMES + MAX_FRAMES && stack->n < MAX_FRAMES; turns++) {
        /* An address is looked up one byte back, since a call may be its function's last. */
        uintptr_t address = was_interrupted ? pc->bits + 1 : pc->bits;
        /* A nested ECall's stack ends at the OCall's bridge: beyond that lies the enclave. */
        if (!rely_on(walk, pc) || !address || (stack->n && is_ours(address))) {
            return;
        }
        struct object object;
        bool is_in_object = object_at(address - 1, &object);
        if (!is_ours(address) && (is_in_object || !by_rbp)) {
            stack->addresses[stack->n++] = (void *)address;
        }
        if (!is_in_object) {
            return;
        }
        struct cfi_row found;
        by_rbp = !cfi_find(object.eh_frame_header, address - 1, &found);
        if (by_rbp && !may_follow_frame_pointer(walk, &object)) {
            return;
        }
        has_used_rbp |= by_rbp;
        const struct cfi_row *row = by_rbp ? &by_frame_pointer : &found;
        if (row->registers[CFI_RIP].kind == CFI_NONE) {
            stack->is_root = !has_used_rbp; /* a chain of frame pointers may have skipped a hook */
            return;
        }
        if (!step(walk, row)) {
            return;
        }
        was_interrupted = row->is_signal_frame;
    }
}

/* The walk ends where it would leave the enclave's stack. On the embedded simulator, that stack
 * also holds frames of the uRTS and of the host's libc, which are passed over. */
static void walk_up_enclave(struct walk *walk)
{
    const struct enclave_image *image = &walk->enclave->image;
    struct unwound *stack = walk->stack;
    struct value *pc = &walk->registers[CFI_RIP];
    for (size_t turns = 0; turns < OWN_FRAMES + MAX_FRAMES && stack->n < MAX_FRAMES; turns++) {
        struct object object = {.eh_frame_header = image->eh_frame_header};
        if (!rely_on(walk, pc)) {
            return;
        }
        if (pc->bits - image->base < image->size) {
            stack->addresses[stack->n++] = (void *)pc->bits;
        } else if (!object_at(pc->bits - 1, &object)) {
            return;
        }
        struct cfi_row found;
        bool has_cfi = cfi_find(object.eh_frame_header, pc->bits - 1, &found);
        if (!step(walk, has_cfi ? &found : &by_frame_pointer)) {
            return;
        }
    }
}

/* `frame` points to a saved frame pointer, with a return address above it. */
__attribute__((no_sanitize("address", "thread"))) static void start_at(struct walk *walk,
                                                                       const uintptr_t *frame)
{
    walk->readable_page = (uintptr_t)frame / PAGE_BYTES;
    walk->registers[CFI_RBP] = (struct value){frame[0], &frame[0], true};
    walk->registers[CFI_RIP] = (struct value){frame[1], &frame[1], true};
    walk->registers[CFI_RSP] = (struct value){(uintptr_t)&frame[2], NULL, true};
    walk->stack->n = walk->stack->n_checks = 0;
    walk->stack->is_root = false;
}

void unwind_enclave(struct thread *self, void *bridge, const struct enclave_stack *from,
                    struct unwound *stack)
{
    struct walk walk = {self, stack, .enclave = from};
    start_at(&walk, from->origin.frame);
    stack->addresses[stack->n++] = (char *)bridge + 1; /* frames are looked up one byte back */
    walk_up_enclave(&walk);
}

void unwind(struct thread *self, const struct ecall_site *site, struct unwound *stack)
{
    struct walk walk = {.thread = self, .stack = stack};
    start_at(&walk, site->frame);
    walk_up(&walk);
    if (!stack->n) {
        stack->addresses[stack->n++] = *site->return_place;
    }
}
