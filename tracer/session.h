/* A session: the shared memory between traced processes and the collector.
 *
 * Each traced thread owns a ring buffer and appends records to it; the collector reads them out.
 * The records in a ring outlive their thread, however that thread ends. */
#ifndef CALLFOLD_SESSION_H
#define CALLFOLD_SESSION_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "layout.h"
#include "sampling.h"

/* This variable holds the session's name, "<token>:<ways>". The ways are the paths through which
 * shared_memory_map() can reach the memory. */
#define SESSION_VARIABLE "CALLFOLD_SESSION"

enum {
    MAX_RINGS = 16384,
    RING_BYTES = 4 << 20,
    MAX_MODULES = 1024,
    MAX_LAYOUT_BYTES = 4 << 20,
    MAX_NESTING = 256,
    MAX_FRAMES = 128,
    STACK_SLOTS = 4096,
    MAX_ELEMENT_HASHES = 256,
    MAX_PAYLOAD_BYTES = 1 << 20,
    UNKNOWN_MODULE = MAX_MODULES,
    MAX_PAIRINGS = 256,
    MAX_FILTERED_ID = 4096,
    MAX_KNOWN_TABLES = 16,
    COST_SAMPLES = 256,
    PAGE_BYTES = 4096,
};

enum record_type {
    RECORD_SKIP, /* the rest of the ring is unused */
    RECORD_ENTER,
    RECORD_BUFFER,
    RECORD_EXIT,
    RECORD_STACK,
    RECORD_CREATE,
    RECORD_DESTROY,
    RECORD_CAUSES,
};

/* Records start at multiples of 8, and never wrap. */
struct record {
    uint32_t size;
    uint16_t type;
    uint16_t depth; /* the nesting depth of the call that the record belongs to */
};

/* A call's flags are CALL_ROUTE times its `enum route`, plus CALL_OCALL if it is an OCall. */
enum { CALL_OCALL = 1, CALL_ROUTE = 2 };

struct enter_record {
    struct record head;
    uint64_t time;
    uint32_t enclave;
    int32_t number;
    uint16_t flags;
    uint16_t stack_slot;
    uint16_t pairing;
    uint16_t ms_size;
    uint64_t delay;     /* how long the tracer held the program up just before this call, in ns */
    unsigned char ms[]; /* a copy of the marshalling struct */
};

/* From `parameter` on, this is stored in the trace as it is: see docs/trace-format.md. */
struct buffer_record {
    struct record head;
    uint16_t parameter;
    uint8_t after; /* 0: as the callee got it; 1: as the callee left it */
    uint8_t has_payload;
    uint32_t n_hashes;
    uint64_t size, used, hash; /* `used` is the size without trailing zero bytes */
    uint64_t rest[];           /* the element hashes, then `used` bytes of payload */
};

struct exit_record {
    struct record head;
    uint64_t time;
    uint32_t status;
    int32_t error_number;
    uint16_t incomplete; /* a buffer did not fit the ring */
    uint16_t fell_back;  /* a hot call was made as an ordinary call after all */
    uint32_t result_size;
    unsigned char result[];
};

struct exit_causes {
    uint32_t page_faults, preemptions;
};

/* This record comes just before the exit record of an ECall that had asynchronous exits. */
struct causes_record {
    struct record head;
    struct exit_causes causes;
};

struct stack_frame {
    uint64_t module, address;
};

/* Defines the stack that `slot` stands for in this ring's later records. The innermost frame comes
 * first. */
struct stack_record {
    struct record head;
    uint32_t slot, n_frames;
    struct stack_frame frames[];
};

struct enclave_record {
    struct record head;
    uint64_t time, eid; /* the time is 0 if the enclave is older than the session */
    uint32_t enclave;
    char strings[]; /* on creation: the file, the uRTS and the backend, each terminated */
};

enum ring_state { RING_FREE, RING_CLAIMED, RING_LIVE };

struct ring {
    _Atomic uint32_t state;
    int32_t pid, tid;
    char name[16];
    /* The thread holds this robust mutex for life, so the collector can tell when it is gone. */
    pthread_mutex_t alive;
    _Alignas(128) _Atomic uint64_t written;
    /* calls written; the collector counts a damaged ring's losses by it */
    _Atomic uint64_t n_calls;
    _Alignas(128) _Atomic uint64_t read;
};

struct module {
    atomic_bool ready;
    char path[PATH_MAX];
};

enum pairing_state { PAIRING_EMPTY, PAIRING_ASKED, PAIRING_FORWARDED, PAIRING_ANSWERED };

/* A pairing is a program's OCall table together with an enclave's file. Before the first call
 * between them, the recorder checks their symbols, and answers which EDL fits, if any, and which
 * calls to leave out. */
struct pairing {
    _Atomic uint32_t state;
    int32_t pid;
    uint32_t program, enclave; /* indexes into the session's `modules` */
    uint64_t table;            /* relative to `program` */
    uint64_t n_ocalls;
    uint32_t interface; /* the EDL that fits, counted from 1; 0 for none */
    uint32_t layout_offset;
    unsigned char skipped[2][MAX_FILTERED_ID / 8]; /* bitmaps of ids: ECalls, then OCalls */
};

/* The tracer's own time for one call, in ns. `inside` is the part of `total` that falls within the
 * call's recorded duration. */
struct cost {
    _Atomic uint32_t inside, total;
};

struct session {
    /* identifies the session, whose path may be reused once the collector is gone */
    uint64_t token;
    uint64_t hash_key[2];
    bool payloads, counts_exits, samples_pages;
    /* For how long a thread with a full ring waits for a collector that gets nothing done. */
    uint64_t patience_ns;
    uint32_t n_tables;
    uint64_t tables[MAX_KNOWN_TABLES]; /* OCall tables to watch without waiting for an ECall */
    atomic_bool stopped, full, ocalls_unseen;
    pthread_mutex_t collector_alive;
    _Alignas(128) _Atomic uint64_t progress; /* changes as long as the collector works */
    _Alignas(128) _Atomic uint64_t lost;     /* calls that are not in the trace */
    _Atomic uint64_t incomplete; /* calls that are in the trace, but lack a buffer or their end */
    _Atomic uint32_t creation_error; /* the status of the last failed enclave creation */
    _Atomic uint32_t n_hosts;        /* the processes that had a uRTS loaded when they joined */
    _Atomic uint32_t n_processes, n_enclaves, n_modules, n_rings, n_pairings, n_costs;
    struct cost costs[COST_SAMPLES];
    struct pairing pairings[MAX_PAIRINGS];
    struct module modules[MAX_MODULES];
    _Alignas(8) unsigned char layouts[MAX_LAYOUT_BYTES];
    struct sampling sampling;
    struct ring rings[MAX_RINGS];
    /* The bytes of all the rings follow from here. A thread maps only those of its own. */
    _Alignas(PAGE_BYTES) unsigned char first_ring_bytes[PAGE_BYTES];
};

static inline size_t session_ring_offset(size_t index)
{
    return offsetof(struct session, first_ring_bytes) + index * RING_BYTES;
}

/* Makes a mutex that processes share, and whose next locker is told if its holder has died. */
static inline void session_init_mutex(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

/* The file through which a recorder wakes a dormant tracer: see targets/dormant.py. */
struct doorbell {
    _Atomic uint64_t n_requests; /* the recorder increments this after it has written `session` */
    char session[248];
};

static inline const struct edl_layout *session_layout(const struct session *session, size_t pairing)
{
    const struct pairing *answer = pairing < MAX_PAIRINGS ? &session->pairings[pairing] : NULL;
    if (!answer || answer->state != PAIRING_ANSWERED || !answer->interface) {
        return NULL;
    }
    return (const struct edl_layout *)&session->layouts[answer->layout_offset];
}

static inline size_t record_padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static inline uint64_t session_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
