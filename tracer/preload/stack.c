/* Names each stack by a slot, and sends it to the collector once.
 *
 * Unwinding on every call would cost more than all the rest. So for each call site and stack
 * pointer, this remembers where the return addresses lay, and next time only checks that they are
 * still there. Each one that matches proves that the frame above it exists, so the reads are safe.
 */
#include "preload.h"

struct known_stack {
    void *const *return_place;
    uint32_t next; /* in its bucket: an index into the pool, plus one */
    uint16_t slot;
    uint8_t n;
    bool is_root;
    struct {
        void *const *place;
        void *address;
    } frames[];
};

static bool send(struct thread *self, uint32_t slot, void *const *addresses, size_t n)
{
    size_t size = sizeof(struct stack_record) + n * sizeof(struct stack_frame);
    struct stack_record *record = ring_reserve(self, RECORD_STACK, size, false);
    if (!record) {
        return false;
    }
    record->slot = slot;
    record->n_frames = (uint32_t)n;
    modules_locate(self->session, addresses, record->frames, n);
    ring_publish(self, &record->head);
    return true;
}

static void forget_places(struct stack_cache *cache)
{
    memset(cache->buckets, 0, sizeof cache->buckets);
    cache->pool_used = 0;
}

static struct taken_stack intern(struct thread *self, void *const *addresses, size_t n)
{
    struct stack_cache *cache = &self->stacks;
    uint64_t hash = n;
    for (size_t i = 0; i < n; i++) {
        hash = (hash ^ hash >> 29 ^ (uintptr_t)addresses[i]) * 0x9e3779b97f4a7c15;
    }
    hash |= 1; /* 0 marks an empty slot */
    if (cache->n_slots > STACK_SLOTS * 3 / 4) {
        memset(cache->hashes, 0, sizeof cache->hashes);
        cache->n_slots = 0;
        forget_places(cache);
    }
    uint16_t slot = (hash >> 40) % STACK_SLOTS;
    while (cache->hashes[slot] && cache->hashes[slot] != hash) {
        slot = (slot + 1) % STACK_SLOTS;
    }
    if (cache->hashes[slot]) {
        return (struct taken_stack){.slot = slot, .was_known = true};
    }
    if (!send(self, slot, addresses, n)) {
        return (struct taken_stack){.slot = NO_SLOT};
    }
    cache->hashes[slot] = hash;
    cache->n_slots++;
    return (struct taken_stack){.slot = slot};
}

static uint32_t *bucket_of(struct stack_cache *cache, void *const *return_place)
{
    uint64_t hash = ((uintptr_t)return_place ^ (uintptr_t)*return_place << 16) * 0x9e3779b97f4a7c15;
    return &cache->buckets[(hash >> 40) % STACK_BUCKETS];
}

__attribute__((no_sanitize("address", "thread"))) static bool
still_holds(const struct known_stack *known)
{
    for (size_t i = 0; i < known->n; i++) {
        if (*known->frames[i].place != known->frames[i].address) {
            return false;
        }
    }
    return true;
}

static void remember(struct thread *self, void *const *return_place, const struct unwound *stack,
                     uint16_t slot)
{
    struct stack_cache *cache = &self->stacks;
    size_t words = sizeof(struct known_stack) / sizeof *cache->pool + 2 * stack->n;
    if (cache->pool_used + words > STACK_POOL_WORDS) {
        forget_places(cache);
    }
    struct known_stack *known = (struct known_stack *)&cache->pool[cache->pool_used];
    uint32_t *bucket = bucket_of(cache, return_place);
    *known = (struct known_stack){return_place, *bucket, slot, (uint8_t)stack->n, stack->is_root};
    for (size_t i = 0; i < stack->n; i++) {
        known->frames[i].place = stack->places[i] ? stack->places[i] : return_place;
        known->frames[i].address = stack->addresses[i];
        if (!memory_readable(self, known->frames[i].place, sizeof(void *), false)) {
            return;
        }
    }
    /* It does not hold across a signal's frame, which keeps its address elsewhere. */
    if (still_holds(known)) {
        *bucket = (uint32_t)cache->pool_used + 1;
        cache->pool_used += words;
    }
}

static __attribute__((noinline)) struct taken_stack take_anew(struct thread *self,
                                                              void *const *return_place)
{
    struct unwound stack;
    int cancel_state;
    thread_slow_path(self);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    unwind(*return_place, &stack);
    uint16_t slot = intern(self, stack.addresses, stack.n).slot;
    if (slot != NO_SLOT) {
        remember(self, return_place, &stack, slot);
    }
    pthread_setcancelstate(cancel_state, NULL);
    return (struct taken_stack){slot, stack.is_root, false};
}

struct taken_stack stack_of_caller(struct thread *self, void *const *return_place)
{
    uint32_t *bucket = bucket_of(&self->stacks, return_place);
    for (uint32_t *link = bucket; *link;) {
        uint32_t index = *link;
        struct known_stack *known = (struct known_stack *)&self->stacks.pool[index - 1];
        if (known->return_place != return_place || !still_holds(known)) {
            link = &known->next;
            continue;
        }
        if (link != bucket) { /* a wrapper has many callers, and the latest is the likeliest */
            *link = known->next;
            known->next = *bucket;
            *bucket = index;
        }
        return (struct taken_stack){known->slot, known->is_root, true};
    }
    return take_anew(self, return_place);
}

struct taken_stack stack_of_function(struct thread *self, void *function)
{
    void *inside = (char *)function + 1; /* frames are looked up one byte back */
    return intern(self, &inside, 1);
}
