/* The shared memory between traced processes and the collector.
 *
 * Each traced thread owns a ring and appends records to it; the collector reads them out. What is
 * in a ring outlives its thread, however that thread ends. */
#ifndef CALLFOLD_SESSION_H
#define CALLFOLD_SESSION_H

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "layout.h"

/* Holds the session's name: "<token>:<path>", of the segment or of a socket that hands it over. */
#define SESSION_VARIABLE "CALLFOLD_SESSION"

enum {
    MAX_RINGS = 256,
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
};

enum record_type {
    RECORD_SKIP, /* the rest of the ring is unused */
    RECORD_ENTER,
    RECORD_BUFFER,
    RECORD_EXIT,
    RECORD_STACK,
    RECORD_CREATE,
    RECORD_DESTROY,
};

/* Records start at multiples of 8, and never wrap. */
struct record {
    uint32_t size;
    uint16_t type;
    uint16_t depth; /* of the call that it belongs to */
};

enum { CALL_OCALL = 1, CALL_ROUTE = 2 }; /* flags are the first, plus a route times the second */

struct enter_record {
    struct record head;
    uint64_t time;
    uint32_t enclave;
    int32_t number;
    uint16_t flags;
    uint16_t stack_slot;
    uint16_t pairing;
    uint16_t ms_size;
    uint64_t delay;
    unsigned char ms[];
};

/* From `parameter` on, this is stored in the trace as it is: see docs/trace-format.md. */
struct buffer_record {
    struct record head;
    uint16_t parameter;
    uint8_t after; /* 0: as the callee got it; 1: as the callee left it */
    uint8_t has_payload;
    uint32_t n_hashes;
    uint64_t size, used, hash;
    uint64_t rest[]; /* the element hashes, then `used` bytes of payload */
};

struct exit_record {
    struct record head;
    uint64_t time;
    uint32_t status;
    int32_t error_number;
    uint16_t incomplete; /* a buffer did not fit the ring */
    uint16_t fell_back;  /* from its route to the ordinary one */
    uint32_t result_size;
    unsigned char result[];
};

struct stack_frame {
    uint64_t module, address;
};

/* From here on, this slot of this ring means this stack. The innermost frame comes first. */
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
    /* A robust mutex that the thread holds for life: the kernel tells us when it is gone. */
    pthread_mutex_t alive;
    _Alignas(128) _Atomic uint64_t written;
    _Alignas(128) _Atomic uint64_t read;
    _Alignas(4096) unsigned char bytes[RING_BYTES];
};

struct module {
    atomic_bool ready;
    char path[PATH_MAX];
};

enum pairing_state { PAIRING_EMPTY, PAIRING_ASKED, PAIRING_FORWARDED, PAIRING_ANSWERED };

/* A program's OCall table with an enclave's file. Before the first call between them, the recorder
 * checks their symbols, and answers which EDL fits, if any, and which calls to leave out. */
struct pairing {
    _Atomic uint32_t state;
    int32_t pid;
    uint32_t program, enclave; /* modules */
    uint64_t table;            /* relative to `program` */
    uint64_t n_ocalls;
    uint32_t interface; /* 0 for none */
    uint32_t layout_offset;
    unsigned char skipped[2][MAX_FILTERED_ID / 8]; /* ECalls, then OCalls */
};

/* The tracer's own time for one call. */
struct cost {
    _Atomic uint32_t inside, total;
};

struct session {
    uint64_t token; /* the path alone may lead elsewhere once the collector is gone */
    uint64_t hash_key[2];
    bool payloads, lossless;
    uint32_t n_tables;
    uint64_t tables[MAX_KNOWN_TABLES]; /* OCall tables to watch without waiting for an ECall */
    atomic_bool stopped, full, no_unwinder, ocalls_unseen;
    pthread_mutex_t collector_alive;
    _Alignas(128) _Atomic uint64_t lost;
    _Atomic uint32_t n_processes, n_enclaves, n_modules, n_rings, n_pairings, n_costs;
    struct cost costs[COST_SAMPLES];
    struct pairing pairings[MAX_PAIRINGS];
    struct module modules[MAX_MODULES];
    _Alignas(8) unsigned char layouts[MAX_LAYOUT_BYTES];
    struct ring rings[MAX_RINGS];
};

/* The file through which a recorder wakes a dormant tracer: see dormant.py. */
struct doorbell {
    _Atomic uint64_t rings;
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
