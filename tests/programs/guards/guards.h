/* What the cases of this program share. */
#ifndef GUARDS_H
#define GUARDS_H

#include <pthread.h>

#include "guards_u.h"

#include "../host.h"
#include "guards_gate_u.h"

HOTCALL_RULES(guards, 10)
{
    HOTCALL_QUEUE(64, 0);
    HOTCALL_DEFER(cell_set, 0);
    HOTCALL_DEFER(absorb, 0);
    HOTCALL_NEEDS_MEMORY(absorb);
    HOTCALL_KEEPS_MEMORY(reserve);

    HOTCALL_MEMOIZE(cell_get, 8, HOTCALL_LRU);
    HOTCALL_STALE(cell_get, cell_set, HOTCALL_WHERE(cell, cell));
    HOTCALL_STALE(cell_get, cell_add, HOTCALL_WHERE(cell, cell));
    HOTCALL_STALE(cell_get, chosen_set, HOTCALL_WHERE(cell, retval));
    HOTCALL_STALE(cell_get, absorb, HOTCALL_ALL);

    HOTCALL_MEMOIZE(unseal, 1, HOTCALL_LRU);
}

extern sgx_enclave_id_t eid;
extern _Atomic uint64_t crossings;
extern void (*in_ocall)(void);

static inline int64_t get(uint32_t cell)
{
    int64_t value;
    OK(cell_get(eid, &value, cell));
    return value;
}

static inline void on_another_thread(void *(*run)(void *))
{
    pthread_t other;
    REQUIRE(!pthread_create(&other, NULL, run, NULL) && !pthread_join(other, NULL));
}

extern const struct named_case process_cases[], secret_cases[];

#endif
