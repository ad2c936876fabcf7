/* Each file of cases in this folder is linked with harness.c into a program. `app ROUTE CASE` runs
 * one case, which states what it expects with REQUIRE. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <pthread.h>

#include "../host.h"
#include "runtime_hotcall_u.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The generated header has no ids for these ECalls, so they are derived from the EDL's order. */
enum { SECRET = HOTCALL_ID_poke + 1, EXCLUDED, ENTER = HOTCALL_ID_drop_cache + 1 };

extern const struct named_case cases[];
extern sgx_enclave_id_t eid;
extern enum hotcall_route route;
extern struct hotcall *runtime;
extern pthread_t ocall_thread; /* the thread that last ran host_answer() */

/* Returns the sum of the arguments that the ECall add() has been given. */
int64_t total(void);
/* Returns how many requests the runtime has sent, by any route. */
uint64_t requests(void);

/* wait_at_gate() stays in its OCall until the gate opens. */
void await_arrival(void);
void open_gate(void);

pthread_t start(void *(*function)(void *), void *argument);
void run_threads(int n, void *(*function)(void *));

#ifdef __cplusplus
}
#endif

#endif
