/* Gives each distinct stack a slot number, and sends its frames to the collector only once.
 *
 * Unwinding on every call would cost more than all the rest of the tracer. So for each call site
 * and stack pointer, the cache remembers the stack words that the unwinder relied on, and next time
 * only checks that they are unchanged. The words are checked in the order of the walk. Each match
 * proves that the frame of the next word exists, so the reads are safe. */
#include "preload.h"

struct known_stack {
    void *const *return_place;
    const void *bridge; /* NULL for an ECall's stack */
    uint32_t next;      /* the next entry of the bucket, as an index into the pool plus one */
    uint16_t slot, n_checks;
    bool is_root;
    struct stack_check checks[];
};

struct locate_job {
    struct session *session;
    void *const *addresses;
    const struct enclave_stack *enclave; /* if not NULL, all but the first address lie in it */
    struct stack_record *record;
};

static void locate(void *argument)
{
    const struct locate_job *stack = argument;
    struct stack_record *record = stack->record;
    size_t n_outside = stack->enclave ? 1 : record->n_frames;
    modules_locate(stack->session, stack->addresses, record->frames, n_outside);
    if (stack->enclave) {
        uint32_t module = module_number(stack->session, stack->enclave->origin.file);
        for (size_t i = n_outside; i < record->n_frames; i++) {
            uintptr_t offset = (uintptr_t)stack->addresses[i] - stack->enclave->image.base;
            record->frames[i] = (struct stack_frame){module, offset};
        }
    }
}

static bool send(struct thread *self, uint32_t slot, void *const *addresses, size_t n,
                 const struct enclave_stack *enclave)
{
    size_t size = sizeof(struct stack_record) + n * sizeof(struct stack_frame);
    struct stack_record *record = ring_reserve(self, RECORD_STACK, size, false);
    if (!record) {
        return false;
    }
    record->slot = slot;
    record->n_frames = (uint32_t)n;
    if (!tracer_locked(locate, &(struct locate_job){self->session, addresses, enclave, record})) {
        return false;
    }
    ring_publish(self, &record->head);
    return true;
}

static void forget_call_sites(struct stack_cache *cache)
{
    memset(cache->buckets, 0, sizeof cache->buckets);
    cache->pool_used = 0;
}

void stack_forget_all(struct stack_cache *cache)
{
    memset(cache->hashes, 0, sizeof cache->hashes);
    cache->n_slots = 0;
    forget_call_sites(cache);
}

/* Empties the cache if a library was unloaded, since its addresses may now be another's. */
static inline void forget_if_unloaded(struct stack_cache *cache)
{
    unsigned count = atomic_load_explicit(&unload_count, memory_order_relaxed);
    if (count != cache->unload_count) {
        cache->unload_count = count;
        stack_forget_all(cache);
    }
}

/* Returns the slot for these return addresses, and sends them to the collector if they are new. */
static struct taken_stack intern(struct thread *self, void *const *addresses, size_t n,
                                 const struct enclave_stack *enclave)
{
    struct stack_cache *cache = &self->stacks;
    uint64_t hash = n;
    for (size_t i = 0; i < n; i++) {
        hash = (hash ^ hash >> 29 ^ (uintptr_t)addresses[i]) * 0x9e3779b97f4a7c15;
    }
    hash |= 1; /* 0 marks an empty slot */
    if (cache->n_slots > STACK_SLOTS * 3 / 4) {
        stack_forget_all(cache);
    }
    uint16_t slot = (hash >> 40) % STACK_SLOTS;
    while (cache->hashes[slot] && cache->hashes[slot] != hash) {
        slot = (slot + 1) % STACK_SLOTS;
    }
    if (cache->hashes[slot]) {
        return (struct taken_stack){.slot = slot, .was_known = true};
    }
    if (!send(self, slot, addresses, n, enclave)) {
        return (struct taken_stack){.slot = NO_SLOT};
    }
    cache->hashes[slot] = hash;
    cache->n_slots++;
    return (struct taken_stack){.slot = slot};
}

__attribute__((no_sanitize("address", "thread"))) static uint32_t *
bucket_of(struct stack_cache *cache, void *const *return_place, const void *bridge)
{
    /* All of an enclave's OCalls may return to one address, so the bridge tells them apart. */
    uintptr_t site = (uintptr_t)*return_place + (uintptr_t)bridge;
    uint64_t hash = ((uintptr_t)return_place ^ site << 16) * 0x9e3779b97f4a7c15;
    return &cache->buckets[(hash >> 40) % STACK_BUCKETS];
}

__attribute__((no_sanitize("address", "thread"))) static bool
still_holds(const struct known_stack *known)
{
    for (size_t i = 0; i < known->n_checks; i++) {
        if (*known->checks[i].place != known->checks[i].value) {
            return false;
        }
    }
    return true;
}

static void remember(struct stack_cache *cache, uint32_t *bucket, void *const *return_place,
                     const void *bridge, uint16_t slot)
{
    const struct unwound *stack = &cache->latest;
    size_t bytes = stack->n_checks * sizeof *stack->checks;
    size_t words = (sizeof(struct known_stack) + bytes) / sizeof *cache->pool;
    if (cache->pool_used + words > STACK_POOL_WORDS) {
        forget_call_sites(cache);
    }
    struct known_stack *known = (struct known_stack *)&cache->pool[cache->pool_used];
    *known = (struct known_stack){return_place,  bridge, *bucket, slot, (uint16_t)stack->n_checks,
                                  stack->is_root};
    memcpy(known->checks, stack->checks, bytes);
    *bucket = (uint32_t)cache->pool_used + 1;
    cache->pool_used += words;
}

static __attribute__((noinline)) struct taken_stack
unwind_and_remember(struct thread *self, const struct ecall_site *site)
{
    struct unwound *stack = &self->stacks.latest;
    thread_start_delay(self);
    unwind(self, site, stack);
    uint16_t slot = intern(self, stack->addresses, stack->n, NULL).slot;
    if (slot != NO_SLOT) {
        remember(&self->stacks, bucket_of(&self->stacks, site->return_place, NULL),
                 site->return_place, NULL, slot);
    }
    return (struct taken_stack){slot, stack->is_root, false};
}

static inline const struct known_stack *recall(struct thread *self, void *const *return_place,
                                               const void *bridge)
{
    forget_if_unloaded(&self->stacks);
    uint32_t *bucket = bucket_of(&self->stacks, return_place, bridge);
    for (uint32_t *link = bucket; *link;) {
        uint32_t index = *link;
        struct known_stack *known = (struct known_stack *)&self->stacks.pool[index - 1];
        if (known->return_place != return_place || known->bridge != bridge || !still_holds(known)) {
            link = &known->next;
            continue;
        }
        /* Move the entry to the front: of a wrapper's many callers, the latest is the likeliest. */
        if (link != bucket) {
            *link = known->next;
            known->next = *bucket;
            *bucket = index;
        }
        return known;
    }
    return NULL;
}

struct taken_stack stack_of_caller(struct thread *self, const struct ecall_site *site)
{
    const struct known_stack *known = recall(self, site->return_place, NULL);
    return known ? (struct taken_stack){known->slot, known->is_root, true}
                 : unwind_and_remember(self, site);
}

struct taken_stack stack_in_enclave(struct thread *self, void *bridge,
                                    const struct enclave_stack *from)
{
    void *const *return_place = (void *const *)from->origin.frame + 1;
    const struct known_stack *known = recall(self, return_place, bridge);
    if (known) {
        return (struct taken_stack){.slot = known->slot, .was_known = true};
    }
    struct unwound *stack = &self->stacks.latest;
    thread_start_delay(self);
    unwind_enclave(self, bridge, from, stack);
    /* Sending may wait for long, so the enclave's memory is not read after it. */
    uint32_t *bucket = bucket_of(&self->stacks, return_place, bridge);
    uint16_t slot = intern(self, stack->addresses, stack->n, from).slot;
    if (slot != NO_SLOT) {
        remember(&self->stacks, bucket, return_place, bridge, slot);
    }
    return (struct taken_stack){.slot = slot};
}

struct taken_stack stack_of_function(struct thread *self, void *function)
{
    void *inside = (char *)function + 1; /* frames are looked up one byte back */
    forget_if_unloaded(&self->stacks);
    return intern(self, &inside, 1, NULL);
}
