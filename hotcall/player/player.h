/* The player runs a tape: one variant of a replay, which tape.py has laid out in full, so that
 * nothing but the calls and their folding is timed. A tape is mapped at a fixed address and holds
 * real structs with real pointers; the results are left in it. */
#ifndef HOTCALL_PLAYER_H
#define HOTCALL_PLAYER_H

#include <stdbool.h>
#include <stdint.h>

#include "../fold/fold.h"
#include "layout.h"

/* Just below any program, where the sanitizers allow it too. */
#define TAPE_ADDRESS 0x550000000000
#define MAX_OCALLS 4096

enum code {
    OP_RETURN,
    OP_CREATE,      /* enclave slot, file, uRTS, layout, hotcall_enter's id or -1 */
    OP_USE,         /* enclave slot */
    OP_START,       /* the measured stretch: whether to wake the workers first */
    OP_PAUSE,       /* the program was idle here */
    OP_STOP,        /* */
    OP_MOVE,        /* to, from, size */
    OP_ECALL,       /* id, ms, report */
    OP_GRAPH,       /* program, report */
    OP_INVALIDATE,  /* id and ms of a call that a graph has made */
    OP_EXPECT,      /* the OCalls that the next call should make */
    OP_OCALL,       /* id, where to put a digest of its inputs, the operations that answer it */
    OP_GIVE,        /* offset in the OCall's struct, from, size */
    OP_GIVE_BUFFER, /* the OCall's parameter, from, size */
    OP_IGNORE,      /* the id of an OCall that only makes threads sleep and wake */
};

struct op {
    uint64_t code;
    uint64_t a[6];
};

struct report {
    uint64_t status, nanoseconds;
};

enum { MODE_COLD = 1, MODE_TIME_CALLS = 2, MODE_HOT_GRAPHS = 4 };
enum { NANOSECONDS, CPU_NANOSECONDS, TRANSITIONS, CROSSINGS, N_FIGURES };

/* The start of a tape. */
struct tape {
    struct op *ops;
    const struct fold_plan *plan; /* without one, the calls go straight to the uRTS */
    struct fold_tally *tallies;
    uint64_t mode;
    uint64_t figures[N_FIGURES];
    uint64_t unexpected_ocalls;
    char backend[128];
};

/* main.c */
extern struct tape *tape;
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The OP_EXPECTs of the calls that have yet to run, linked by their second operands. */
struct scripts {
    struct op *first, *last;
};

/* enclaves.c */
struct enclave {
    sgx_enclave_id_t eid;
    fold_entry *ecall;
    const struct edl_layout *layout;
    const struct urts_ocall_table *table;
    struct fold *fold;
    struct scripts scripts;
    bool ignored[MAX_OCALLS];
};
extern struct enclave *enclave; /* the one in use */
extern _Atomic uint64_t ocalls;
void enclave_create(const uint64_t operands[6]);
void enclave_use(uint64_t slot);
sgx_status_t enclave_ecall(int id, void *ms);
sgx_status_t enclave_graph(const struct hotcall_program *program);
void enclaves_count(uint64_t figures[N_FIGURES]);
void enclaves_wake_workers(void);
void enclaves_flush(void);
void enclaves_close(void);

/* meter.c */
uint64_t meter_now(void);
void meter_start(void);
void meter_pause(void);
void meter_stop(void);

/* ops.c: `ocall` and `ms` are of the OCall being answered, if any. */
extern __thread bool is_playing; /* on any thread but a worker that is only entering */
void run(struct op *op, const struct edl_call *ocall, void *ms);

/* ocalls.c */
const struct urts_ocall_table *ocall_table(size_t count);
void ocalls_expect(struct op *script);

#endif
