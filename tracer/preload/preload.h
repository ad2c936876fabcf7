/* The parts of the tracer, which is a library in someone else's process. Once a thread has seen a
 * call site, recording there takes no lock, allocates nothing and makes no system call.
 *
 * An ECall arrives in hooks.c and an OCall in ocalls.c. Both go through calls.c, which gets the
 * thread's state (threads.c), its stack (stack.c) and the call's layout (bindings.c), and writes
 * records into the thread's ring (ring.c). "The lock" is the one in lock.c. */
#ifndef CALLFOLD_PRELOAD_H
#define CALLFOLD_PRELOAD_H

#include "interpose/interpose.h"
#include "session.h"

/* Without this, the shared variables would be reached through the GOT. */
#pragma GCC visibility push(hidden)

enum { KNOWN_PAGES = 1024, MAX_BINDINGS = 1024, STACK_BUCKETS = 1024, STACK_POOL_WORDS = 1 << 16 };
enum { KNOWN_ENCLAVES = 7 };

/* How calls to one enclave through one OCall table are recorded. */
struct binding {
    _Atomic bool used;
    _Atomic sgx_enclave_id_t eid;
    const void *_Atomic table;
    uint32_t enclave;                /* the enclave's number in the session */
    uint16_t pairing;                /* MAX_PAIRINGS if the recorder did not answer */
    const struct edl_layout *layout; /* NULL unless an EDL fits */
    uint32_t module;                 /* the number of the enclave's file in the session */
    bool is_debug;                   /* it is known to be a debug enclave, and its file is known */
};

/* This process's connection to one session. It lasts while it is the active link, or while any
 * thread refers to it. */
struct link {
    struct session *session;
    uint64_t serial;
    size_t references;
    _Atomic size_t n_bindings;
    struct binding bindings[MAX_BINDINGS];
};

struct exit_count {
    struct exit_causes sum, resumed_at;
    bool is_wanted, is_running;
};

/* A call in progress. */
struct call {
    struct thread *thread;
    /* An address in the hook's frame. It tells a live call from one that was jumped out of. */
    const void *frame;
    const struct binding *binding;
    const struct edl_call *layout; /* NULL if its arguments are not recorded */
    const struct edl_field *fields;
    const void *ms;
    uint64_t pending_inputs; /* a bit for each parameter whose buffer is still to be read */
    uint16_t level;          /* how many recorded calls enclose it */
    bool recorded, dropped, is_ocall, incomplete, fell_back;
    uint32_t cost_before, cost_inside; /* nanoseconds; 0 unless this call is being timed */
    struct exit_count exits;
};

/* Where an ECall came from. */
struct ecall_site {
    void *const *return_place; /* the stack slot of the hook's return address */
    const void *frame;         /* the hook's frame pointer, where unwinding begins */
};

/* An enclave's ELF file, as it lies in memory. */
struct enclave_image {
    uintptr_t base, size;
    const uint8_t *eh_frame_header; /* NULL if the file has none */
};

/* Where an OCall came from. */
struct enclave_stack {
    struct urts_ocall_origin origin;
    struct enclave_image image;
};

/* What a thread has found out about a debug enclave. It holds while unload_count is unchanged. */
struct known_enclave {
    const void *key; /* a TCS of the SDK's, or an image of the embedded simulator's */
    unsigned unload_count;
    const uintptr_t *thread_data; /* the SDK's data for that TCS */
    struct enclave_image image;
};

/* A word that the unwinding of a stack relied on. While all such words keep their values, the stack
 * is the same. */
struct stack_check {
    const uintptr_t *place;
    uintptr_t value;
};

enum { MAX_CHECKS = 3 * MAX_FRAMES };

struct unwound {
    size_t n, n_checks;
    bool is_root; /* unwinding reached the thread's start without meeting another hook */
    void *addresses[MAX_FRAMES];
    struct stack_check checks[MAX_CHECKS];
};

struct stack_cache {
    size_t n_slots, pool_used;
    unsigned unload_count; /* the global unload_count when the cache was last emptied */
    uint32_t buckets[STACK_BUCKETS];
    uint64_t hashes[STACK_SLOTS];
    uintptr_t pool[STACK_POOL_WORDS];
    struct unwound latest; /* scratch space; it is too large for a coroutine's stack */
};

/* A marker in the stack frame of a tracer function that is running. It points to itself, so a
 * marker that was overwritten shows that a signal handler has jumped out of that function. */
struct mark {
    const struct mark *volatile itself;
};

/* A thread's private state for one session. */
struct thread {
    struct link *link;
    struct session *session;
    struct ring *ring;
    unsigned char *ring_bytes;
    /* The collector's progress, plus one, when a wait for the collector last timed out. */
    uint64_t stalled_at;
    /* The thread may write up to `limit` without checking how far the collector has read. */
    uint64_t position, limit;
    /* This is set while the thread is in the tracer, which a signal handler must not re-enter. */
    const struct mark *busy;
    /* The thread has left this session, and the last call in progress frees this state. */
    bool orphaned;
    size_t depth;
    uint64_t n_calls, n_written;
    uint64_t delayed_since; /* when a slow path began to hold up the coming call; otherwise 0 */
    uint64_t delay_after;   /* how long the last call's buffers held up the program after its end */
    uintptr_t stack_bottom, stack_top;
    struct call calls[MAX_NESTING];
    uintptr_t readable_pages[KNOWN_PAGES];
    struct known_enclave enclaves[KNOWN_ENCLAVES];
    struct stack_cache stacks;
    /* The kernel clears this page in a child, also in one that pthread_atfork() does not see. */
    _Alignas(PAGE_BYTES) bool is_in_own_process;
};

/* lock.c. tracer_lock() and tracer_locked() return false if this thread already has the lock, as a
 * thread that the injector has borrowed may. tracer_locked() runs `work` with the lock, on the
 * tracer's own stack. */
bool tracer_lock(void);
bool tracer_locked(void (*work)(void *), void *argument);
void tracer_unlock(void);
void tracer_lock_after_fork(void);

/* link.c: opening, closing and releasing need the lock. */
extern struct link *_Atomic active; /* NULL while nothing is being recorded */
int link_open(const char *name);    /* returns 0 or an errno value */
void link_close(void);
void link_release(struct link *link);
void link_after_fork(void);

/* control.c */
extern const struct doorbell *_Atomic doorbell;
extern _Atomic uint64_t doorbell_answered;
extern atomic_bool injected; /* the hooks were patched in, and will be patched out */
void control_start(void);
void control_create_doorbell(void);
void control_poll(void);
void control_after_fork(void);

/* Returns whether nothing is being recorded or requested, so a hook can call straight through. */
static inline bool dormant(void)
{
    return !atomic_load_explicit(&active, memory_order_relaxed) &&
           atomic_load_explicit(&doorbell->n_requests, memory_order_relaxed) == doorbell_answered;
}

/* threads.c: thread_enter() returns the thread's state, marked as busy, or NULL if the thread
 * cannot record now. */
struct thread *thread_enter(struct mark *mark);
/* Counts as lost a call for which thread_enter() failed. */
void thread_count_loss(void);
/* Marks the thread as being inside the tracer, or as outside it if `mark` is NULL. */
void thread_set_busy(struct thread *self, struct mark *mark);
/* Notes that slow work begins, whose time is recorded as the coming call's `delay`. */
void thread_start_delay(struct thread *self);
void thread_free(struct thread *self);
void thread_after_fork(void);

/* ring.c: ring_reserve() returns NULL if the ring is full. Only urgent records may use its last 64
 * KiB. */
void *ring_reserve(struct thread *self, enum record_type type, size_t size, bool urgent);
void ring_publish(struct thread *self, struct record *record);
bool collector_lives(struct session *session);
void wait_for_collector(void);

/* modules.c: both functions need the lock, and must run on the tracer's own stack. */
uint32_t module_number(struct session *session, const char *path);
void modules_locate(struct session *session, void *const *addresses, struct stack_frame *frames,
                    size_t n);

/* unwind.c */
void unwind(struct thread *self, const struct ecall_site *site, struct unwound *stack);
/* Gives the bridge, and then the return addresses that lie in the enclave. */
void unwind_enclave(struct thread *self, void *bridge, const struct enclave_stack *from,
                    struct unwound *stack);

/* stack.c */
enum { NO_SLOT = STACK_SLOTS }; /* the stack could not be sent, as when the ring is full */
struct taken_stack {
    uint16_t slot;
    bool is_root, was_known;
};
void stack_forget_all(struct stack_cache *cache);
struct taken_stack stack_of_caller(struct thread *self, const struct ecall_site *site);
struct taken_stack stack_of_function(struct thread *self, void *function);
struct taken_stack stack_in_enclave(struct thread *self, void *bridge,
                                    const struct enclave_stack *from);

/* memory.c: `proven` says that the bridge has just used this memory without a fault. */
bool memory_on_stack(const struct thread *self, const void *address, size_t size);
bool memory_readable(struct thread *self, const void *address, size_t size, bool proven);
bool memory_has_string(struct thread *self, const char *text, size_t character_size, bool proven);

/* buffers.c */
void buffers_before(struct thread *self, struct call *call);
void buffers_pending(struct thread *self, struct call *call, bool proven);
void buffers_after(struct thread *self, struct call *call);

/* calls.c: call_enter() and call_exit() preserve errno. A request is what a hook knows of a
 * call. */
struct request {
    unsigned flags;
    int number;
    sgx_enclave_id_t eid; /* for an OCall, the enclave of the table's latest ECall */
    const struct urts_ocall_table *table;
    const void *ms;
    void *bridge;           /* only for an OCall */
    struct ecall_site site; /* an OCall has only the frame, and only if the uRTS called it */
};
struct call *call_enter(const struct request *request);
void call_exit(struct call *call, const struct request *request, sgx_status_t status);

/* enclave_stacks.c: no enclave's memory is read between suspending and resuming. */
struct taken_stack stack_of_ocall(struct thread *self, const struct call *call,
                                  const struct request *request);
void enclave_stacks_suspend(void);
void enclave_stacks_resume(void);

/* exits.c: these are called only if the session counts exits. Pausing or resuming twice does no
 * harm. */
void exits_begin(struct call *call, unsigned flags);
void exits_pause(struct call *call);
void exits_resume(struct call *call);
void exits_end(struct thread *self, struct call *call);

/* working_set.c: working_set_begin() comes before each call if pages are sampled. working_set_end()
 * preserves errno. */
void working_set_begin(struct thread *self, const struct binding *binding);
void working_set_end(sgx_enclave_id_t eid);

/* enclaves.c */
struct urts {
    const char *backend;
    char path[PATH_MAX];
    urts_find_origin *find_origin; /* NULL unless the uRTS offers it */
    bool is_sdk_simulation;
};
extern const struct urts *_Atomic described_urts; /* NULL until an enclave is created or found */
/* `function` is any function of the uRTS. This takes the loader's lock. */
void enclaves_describe_urts(void *function);
void enclave_creation_failed(sgx_status_t status);
void enclave_created(sgx_enclave_id_t eid, const char *file, bool is_debug);
void enclave_destroyed(sgx_enclave_id_t eid);
/* Returns the enclave's number in the session, and sets `path` to its file or "". Needs the
 * lock. */
uint32_t enclave_announce(struct thread *self, sgx_enclave_id_t eid, const char **path);
bool enclave_is_debug(sgx_enclave_id_t eid); /* needs the lock */
/* Returns whether every enclave that the process has had is known to be a debug enclave. */
bool enclaves_are_all_debug(void);

/* bindings.c */
const struct binding *binding_for(struct thread *self, sgx_enclave_id_t eid,
                                  const struct urts_ocall_table *table);
void bindings_forget(struct link *link, sgx_enclave_id_t eid);

/* ocalls.c. A watched table is one of the program's OCall tables, with the thunks for it. */
struct watched {
    const struct urts_ocall_table *original, *thunks;
    urts_bridge *first_bridge;
    _Atomic unsigned checked_at;  /* the unload_count when its bridges were last compared */
    _Atomic sgx_enclave_id_t eid; /* for an OCall that no ECall encloses */
    atomic_bool patched;
};
extern const struct watched *_Atomic latest_substituted;
/* Returns the table to give the uRTS, so that the OCalls of `table` are seen. */
const struct urts_ocall_table *ocalls_watch(const struct urts_ocall_table *table,
                                            sgx_enclave_id_t eid);
void ocalls_unpatched(void);
/* Returns the program's own table. Under `callfold run`, the tracer is given the engine's
 * tables. */
const struct urts_ocall_table *ocalls_original(const struct urts_ocall_table *table);

/* A fast path for ocalls_watch(): returns its last result if that still holds, or else NULL. */
static inline const struct urts_ocall_table *ocalls_substitute(const struct urts_ocall_table *table,
                                                               sgx_enclave_id_t eid)
{
    const struct watched *latest = latest_substituted;
    bool same = latest && latest->original == table && latest->eid == eid && !injected &&
                latest->thunks->count == table->count &&
                latest->first_bridge == __atomic_load_n(&table->bridges[0], __ATOMIC_RELAXED) &&
                latest->checked_at == unload_count;
    return same ? latest->thunks : NULL;
}

/* hooks.c: redirects the program's uRTS calls to the hooks, and returns the number of places that
 * it patched. Needs the lock. */
size_t hooks_patch(void);

#pragma GCC visibility pop

#endif
