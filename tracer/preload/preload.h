/* The parts of the preload library. It lives in someone else's process: once a thread has seen a
 * call site, recording there takes no lock, allocates nothing and makes no system call. */
#ifndef CALLFOLD_PRELOAD_H
#define CALLFOLD_PRELOAD_H

#include "session.h"
#include "urts.h"

#define EXPORT __attribute__((visibility("default")))

enum { KNOWN_PAGES = 1024 };

/* A call in progress. */
struct call {
    const struct edl_call *layout; /* NULL if its arguments are not recorded */
    const void *ms;
    struct thread *thread;
    uint64_t pending_inputs; /* a bit for each parameter whose buffer is still to be read */
    uint32_t enclave;
    bool recorded, is_ocall, incomplete;
};

/* A thread's private state. */
struct thread {
    struct ring *ring;
    uint64_t position, limit; /* it may write up to `limit` without looking at the reader */
    bool busy;                /* inside the tracer, where a signal handler must not re-enter */
    size_t depth;
    uintptr_t stack_bottom, stack_top;
    size_t n_stacks;
    struct call calls[MAX_NESTING];
    uint64_t stack_hashes[STACK_SLOTS];
    uintptr_t readable_pages[KNOWN_PAGES];
};

/* session.c */
extern struct session *session; /* NULL if this process is not traced */
void session_join(void);
/* NULL if every ring is taken. */
struct thread *thread_self(void);

static inline bool recording(void)
{
    return session && !atomic_load_explicit(&session->stopped, memory_order_relaxed);
}

/* ring.c: reserve gives NULL if the ring is full. Urgent records may use the last of it. */
void *ring_reserve(struct thread *self, enum record_type type, size_t size, bool urgent);
void ring_publish(struct thread *self, struct record *record);

/* stack.c: each gives the stack's slot, or NO_SLOT if the ring is full. */
enum { NO_SLOT = STACK_SLOTS };
void stack_init(void);
uint16_t stack_of_caller(struct thread *self, void *return_address);
uint16_t stack_of_function(struct thread *self, void *function);

/* memory.c: `proven` says that the bridge has just used this memory. */
bool memory_on_stack(const struct thread *self, const void *address, size_t size);
bool memory_readable(struct thread *self, const void *address, size_t size, bool proven);
bool memory_has_string(struct thread *self, const char *text, size_t character_size);

/* buffers.c */
void buffers_before(struct thread *self, struct call *call);
void buffers_pending(struct thread *self, struct call *call, bool proven);
void buffers_after(struct thread *self, struct call *call);

/* calls.c: `site` is an ECall's return address, or an OCall's bridge. Both keep errno. */
struct call *call_enter(unsigned flags, uint32_t enclave, int number, const void *ms, void *site);
void call_exit(struct call *call, sgx_status_t status);

/* enclaves.c: an enclave's number is unique in the session; 0 stands for an unknown one. */
uint32_t enclave_number(sgx_enclave_id_t eid);
void enclave_created(sgx_enclave_id_t eid, const char *file, void *urts_function);
void enclave_destroyed(sgx_enclave_id_t eid);

/* ocalls.c: a table whose bridges record, then call the original's. */
const struct urts_ocall_table *ocalls_wrap(const struct urts_ocall_table *table, uint32_t enclave);
bool ocalls_fit_edl(const struct urts_ocall_table *table);

#endif
