/* The player runs a memory image: one variant of a replay, which replay/image/ has laid out in
 * full, so that only the calls and their folding are timed. The image is loaded at a fixed address,
 * so it holds real structs with real pointers. The player leaves its results in the image. */
#ifndef HOTCALL_PLAYER_H
#define HOTCALL_PLAYER_H

#include <stdbool.h>
#include <stdint.h>

#include "../packed/packed.h"
#include "layout.h"

/* This address is just below where Linux loads a position-independent program, and the sanitizers
 * allow it too. It must match BASE in replay/image/memory_image.py. */
#define IMAGE_ADDRESS 0x550000000000
#define MAX_OCALLS 4096
/* The player exits with this status if the enclave keeps making OCalls that nothing expects. It
 * must match _EXIT_ASTRAY in replay/player.py. */
#define EXIT_ASTRAY 3

/* The operations of an image. Each comment says what the operation does, and lists its operands. */
enum code {
    OP_RETURN,      /* ends a list of operations */
    OP_CREATE,      /* creates an enclave: slot, file, uRTS, layout, hotcall_enter's id or -1 */
    OP_USE,         /* selects the enclave for the calls that follow: slot */
    OP_START,       /* starts measuring: whether to wake the workers first */
    OP_PAUSE,       /* marks a point where the recorded program was idle */
    OP_STOP,        /* stops measuring */
    OP_MOVE,        /* copies bytes: to, from, size */
    OP_ECALL,       /* makes an ECall: id, marshalling struct, report */
    OP_BEGIN_AHEAD, /* begins a bundle: graph, form, rounds, number of rounds */
    OP_END_AHEAD,   /* ends that bundle */
    OP_EXPECT,      /* announces the next call's OCalls: a list of OP_OCALL */
    OP_OCALL, /* expects an OCall: id, where to put its inputs' digest, answering operations */
    OP_GIVE,  /* writes to the OCall's struct: offset, from, size */
    OP_GIVE_BUFFER, /* fills a buffer of the OCall: parameter, from, size */
    OP_IGNORE,      /* ignores an OCall that only makes threads sleep or wake: id */
};

struct op {
    uint64_t code;
    uint64_t operands[6];
};

/* The player writes the outcome of each ECall into one of these. */
struct report {
    uint64_t status, nanoseconds;
};

enum { MODE_COLD = 1, MODE_TIME_CALLS = 2, MODE_ALL_HOT = 4 };
enum { NANOSECONDS, CPU_NANOSECONDS, TRANSITIONS, CROSSINGS, N_FIGURES };

/* The header at the start of an image. */
struct image_header {
    struct op *ops;
    const struct packed_plan *plan; /* if NULL, the calls go straight to the uRTS */
    struct tally_counts *tallies;
    uint64_t n_tallies;
    uint64_t mode;
    uint64_t figures[N_FIGURES];
    uint64_t unexpected_ocalls;
    char backend[128];
};

/* ---- main.c ---- */

extern struct image_header *image;
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A script is an OP_EXPECT: the OCalls that one ECall should make. Deferred calls run later, so
 * several scripts may be waiting. They form a list, linked through their second operands. */
struct scripts {
    struct op *first, *last;
};

/* ---- enclaves.c ---- */

struct enclave {
    sgx_enclave_id_t eid;
    engine_entry *ecall;
    const struct edl_layout *layout;
    const struct urts_ocall_table *table;
    int runtime_ecall;
    struct scripts scripts;
    bool ignored[MAX_OCALLS];
};
extern struct enclave *enclave; /* the enclave that the current operations are for */
extern _Atomic uint64_t exits;  /* how many OCalls have left the enclave */
extern struct total_counts totals;
/* Returns the number that the engine is given as both the enclave's id and its interface. */
sgx_enclave_id_t number_of(const struct enclave *each);
void enclave_create(const uint64_t operands[6]);
void enclave_use(uint64_t slot);
sgx_status_t enclave_ecall(int id, void *ms);
/* Writes the transitions and crossings so far into `figures`. */
void enclaves_count(uint64_t figures[N_FIGURES]);
void enclaves_wake_workers(void);
void enclaves_flush(void);
void enclaves_close(void);

/* ---- graphs.c ---- */

/* This is set during a bundle that makes calls ahead. Their OCalls may be held, so their scripts
 * must stay. */
extern bool is_in_bundle;
void graph_begin(const uint64_t operands[6]);
void graph_end(void);

/* ---- meter.c ---- */

uint64_t meter_now(void);
void meter_start(void);
void meter_pause(void);
void meter_stop(void);

/* ---- ops.c ---- */

/* This is true on a thread that is running operations. It tells the replay's own ECalls from those
 * by which a worker enters the enclave to poll. */
extern __thread bool is_playing;
/* Runs operations up to the next OP_RETURN. If they answer an OCall, `ocall` and `ms` describe that
 * OCall; otherwise both are NULL. */
void run_ops(struct op *op, const struct edl_call *ocall, void *ms);

/* ---- ocalls.c ---- */

/* Returns an OCall table whose `count` entries answer from the trace. */
const struct urts_ocall_table *ocall_table(size_t count);
/* Returns a table for the uRTS that counts each exit, and passes it on to `table`. */
const struct urts_ocall_table *ocalls_counted(const struct urts_ocall_table *table);
/* Drops from the scripts the OCalls whose answers the enclave has taken without an exit. */
void ocalls_catch_up(void);
/* Appends a script to the list of the current enclave. */
void ocalls_expect(struct op *script);

#endif
