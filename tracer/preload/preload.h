/* The parts of the preload library. It lives in someone else's process: once a thread has seen a
 * call site, recording there takes no lock, allocates nothing and makes no system call. */
#ifndef CALLFOLD_PRELOAD_H
#define CALLFOLD_PRELOAD_H

#include "session.h"
#include "urts.h"

/* Without this, the shared variables would be reached through the GOT. */
#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
/* Other models allocate on first use, and a signal handler may be that use. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

enum { KNOWN_PAGES = 1024, MAX_BINDINGS = 1024, STACK_BUCKETS = 1024, STACK_POOL_WORDS = 1 << 16 };

/* How calls to one enclave through one OCall table are recorded. */
struct binding {
    _Atomic bool used;
    _Atomic sgx_enclave_id_t eid;
    const void *_Atomic table;
    uint32_t enclave;                /* its number in the session */
    uint16_t pairing;                /* MAX_PAIRINGS if the recorder did not answer */
    const struct edl_layout *layout; /* NULL unless an EDL fits */
};

/* This process's part in one session. It lasts while it is active, or any thread refers to it. */
struct link {
    struct session *session;
    uint64_t serial;
    size_t references;
    _Atomic size_t n_bindings;
    struct binding bindings[MAX_BINDINGS];
};

/* A call in progress. */
struct call {
    struct thread *thread;
    const void *frame; /* of the hook, which tells a live call from one that was jumped out of */
    const struct binding *binding;
    const struct edl_call *layout; /* NULL if its arguments are not recorded */
    const struct edl_field *fields;
    const void *ms;
    uint64_t pending_inputs; /* a bit for each parameter whose buffer is still to be read */
    uint16_t level;          /* how many recorded calls enclose it */
    bool recorded, dropped, is_ocall, incomplete, fell_back;
    uint32_t cost_before, cost_inside; /* nanoseconds; 0 unless this call is being timed */
};

struct stack_cache {
    size_t n_slots, pool_used;
    uint32_t buckets[STACK_BUCKETS];
    uint64_t hashes[STACK_SLOTS];
    uintptr_t pool[STACK_POOL_WORDS];
};

/* A thread's private state for one session. */
struct thread {
    struct link *link;
    struct session *session;
    struct ring *ring;
    uint64_t position, limit; /* it may write up to `limit` without looking at the reader */
    bool busy;                /* inside the tracer, where a signal handler must not re-enter */
    bool orphaned;            /* its thread has moved on, and its last call frees it */
    size_t depth;
    uint64_t n_calls;
    uint64_t held_since; /* when a slow path began to hold up the coming call; otherwise 0 */
    uint64_t held_after; /* how long the last call's buffers held up the program after its end */
    uintptr_t stack_bottom, stack_top;
    struct call calls[MAX_NESTING];
    uintptr_t readable_pages[KNOWN_PAGES];
    struct stack_cache stacks;
};

/* link.c. The lock guards everything that is not on the hot path. */
extern struct link *_Atomic active; /* NULL while nothing is being recorded */
bool tracer_lock(void);             /* false if this thread was interrupted while holding it */
void tracer_unlock(void);
int link_open(const char *name); /* these three need the lock; this one gives an errno value */
void link_close(void);
void link_release(struct link *link);

/* control.c */
extern const struct doorbell *_Atomic doorbell;
extern _Atomic uint64_t doorbell_answered;
extern atomic_bool injected; /* the hooks were patched in, and will be patched out */
void control_start(void);
void control_hang_doorbell(void);
void control_poll(void);
void control_after_fork(void);

/* Whether a hook can pass straight on. */
static inline bool dormant(void)
{
    return !atomic_load_explicit(&active, memory_order_relaxed) &&
           atomic_load_explicit(&doorbell->rings, memory_order_relaxed) == doorbell_answered;
}

/* threads.c: the thread's state, marked busy; NULL if it has nothing to record into. */
struct thread *thread_enter(void);
void thread_set_busy(struct thread *self, bool busy);
void thread_slow_path(struct thread *self);
void thread_free(struct thread *self);
void thread_after_fork(void);

/* ring.c: reserve gives NULL if the ring is full. Urgent records may use the last of it. */
void *ring_reserve(struct thread *self, enum record_type type, size_t size, bool urgent);
void ring_publish(struct thread *self, struct record *record);
bool collector_lives(struct session *session);
void wait_for_collector(void);

/* modules.c */
uint32_t module_number(struct session *session, const char *path);
void modules_locate(struct session *session, void *const *addresses, struct stack_frame *frames,
                    size_t n);

/* unwind.c: from the frame that `return_address` is in. `places` are where the addresses lie. */
struct unwound {
    size_t n;
    bool is_root; /* it reached the thread's start without meeting another hook */
    void *addresses[MAX_FRAMES];
    void *const *places[MAX_FRAMES];
};
bool unwind_init(void);
void unwind(void *return_address, struct unwound *stack);

/* stack.c */
enum { NO_SLOT = STACK_SLOTS }; /* the ring was full */
struct taken_stack {
    uint16_t slot;
    bool is_root, was_known;
};
struct taken_stack stack_of_caller(struct thread *self, void *const *return_place);
struct taken_stack stack_of_function(struct thread *self, void *function);

/* memory.c: `proven` says that the bridge has just used this memory. */
bool memory_on_stack(const struct thread *self, const void *address, size_t size);
bool memory_readable(struct thread *self, const void *address, size_t size, bool proven);
bool memory_has_string(struct thread *self, const char *text, size_t character_size, bool proven);

/* buffers.c */
void buffers_before(struct thread *self, struct call *call);
void buffers_pending(struct thread *self, struct call *call, bool proven);
void buffers_after(struct thread *self, struct call *call);

/* calls.c: both keep errno. */
struct request {
    unsigned flags;
    int number;
    sgx_enclave_id_t eid; /* for an OCall, that of the table's latest ECall */
    const struct urts_ocall_table *table;
    const void *ms;
    void *site; /* where an ECall's return address lies, or an OCall's bridge */
};
struct call *call_enter(const struct request *request);
void call_exit(struct call *call, const struct request *request, sgx_status_t status);

/* enclaves.c */
void enclave_created(sgx_enclave_id_t eid, const char *file);
void enclave_destroyed(sgx_enclave_id_t eid);
/* Needs the lock. Gives the enclave's number in the session, and its file if that is known. */
uint32_t enclave_announce(struct thread *self, sgx_enclave_id_t eid, const char **path);

/* bindings.c */
const struct binding *binding_for(struct thread *self, sgx_enclave_id_t eid,
                                  const struct urts_ocall_table *table);
void bindings_forget(struct link *link, sgx_enclave_id_t eid);

/* ocalls.c */
struct watched {
    const struct urts_ocall_table *original, *thunks;
    urts_bridge *first_bridge;
    _Atomic sgx_enclave_id_t eid; /* for an OCall that no ECall encloses */
    atomic_bool patched;
};
extern const struct watched *_Atomic latest_substituted;
/* The table to give the uRTS, so that the OCalls of `table` are seen. */
const struct urts_ocall_table *ocalls_watch(const struct urts_ocall_table *table,
                                            sgx_enclave_id_t eid);
void ocalls_unpatched(void);
/* Under `callfold run`, the tables that we are given stand for the program's. */
const struct urts_ocall_table *ocalls_original(const struct urts_ocall_table *table);

/* What ocalls_watch() gave last, if it would give that again; otherwise NULL. */
static inline const struct urts_ocall_table *ocalls_substitute(const struct urts_ocall_table *table,
                                                               sgx_enclave_id_t eid)
{
    const struct watched *latest = latest_substituted;
    bool same = latest && latest->original == table && latest->eid == eid && !injected &&
                latest->thunks->count == table->count &&
                latest->first_bridge == __atomic_load_n(&table->bridges[0], __ATOMIC_RELAXED);
    return same ? latest->thunks : NULL;
}

/* patch.c: all need the lock. */
struct replacement {
    const char *symbol;
    void *function;
};
bool patch_word(void *const *slot, void *value); /* patch_undo() restores it */
size_t patch_imports(const struct replacement *replacements, size_t n);           /* likewise */
void patch_imports_of(const void *inside, const struct replacement *replacement); /* for good */
void patch_undo(void);

/* hooks.c */
size_t hooks_patch(void);
void *hooks_real_ecall(void);

#pragma GCC visibility pop

#endif
