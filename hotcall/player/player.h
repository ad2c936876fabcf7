/* The player runs a tape: one variant of a replay, which tape.py has laid out in full, so that
 * nothing but the calls and their folding is timed. A tape is mapped at a fixed address and holds
 * real structs with real pointers; the results are left in it. */
#ifndef HOTCALL_PLAYER_H
#define HOTCALL_PLAYER_H

#include <stdbool.h>
#include <stdint.h>

#include "layout.h"
#include "urts.h"

/* Just below any program, where the sanitizers allow it too. */
#define TAPE_ADDRESS 0x550000000000
#define MAX_OCALLS 4096

enum code {
    OP_RETURN,
    OP_CREATE,      /* enclave slot, file, uRTS, layout, hotcall_enter's id or -1, route */
    OP_USE,         /* enclave slot */
    OP_START,       /* the measured stretch: whether to wake the workers first */
    OP_STOP,        /* */
    OP_MOVE,        /* to, from, size */
    OP_ECALL,       /* id, ms, status */
    OP_HOT,         /* id, arguments, their number, result, status */
    OP_GRAPH,       /* program, status */
    OP_CACHE,       /* cache slot, entries, key bytes, value bytes, policy */
    OP_FIND,        /* cache slot, key, its size, value, its size, operations to skip on a hit */
    OP_STORE,       /* cache slot, key, its size, value, its size */
    OP_CLEAR,       /* cache slot */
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

/* The start of a tape. */
struct tape {
    const struct op *ops;
    uint64_t nanoseconds, transitions, crossings;
    uint64_t unexpected_ocalls;
    char backend[128];
};

/* main.c */
extern struct tape *tape;
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* enclaves.c */
struct enclave {
    sgx_enclave_id_t eid;
    __typeof__(sgx_ecall) *ecall;
    const struct edl_layout *layout;
    int entry;
    struct hotcall *runtime;
    bool hot;
    bool ignored[MAX_OCALLS];
};
extern struct enclave *enclave; /* the one in use */
extern _Atomic uint64_t crossings;
void enclave_create(const uint64_t operands[6]);
void enclave_use(uint64_t slot);
sgx_status_t enclave_ecall(int id, void *ms);
void enclaves_wake_workers(void);
void enclaves_close(void);

/* ops.c: `ocall` and `ms` are of the OCall being answered, if any. */
extern uint64_t transitions;
void run(const struct op *op, const struct edl_call *ocall, void *ms);

/* ocalls.c */
const struct urts_ocall_table *ocall_table(void);
void ocalls_expect(const struct op *script);

#endif
