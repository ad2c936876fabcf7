/* Each file beside this one is a program with harness.c: `app ROUTE CASE` runs one of its cases,
 * which REQUIRE what they expect. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <pthread.h>

#include "../host.h"
#include "runtime_hotcall_u.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In the order of the EDL, where the generated header has no name for them. */
enum { SECRET = HOTCALL_ID_poke + 1, EXCLUDED, ENTER = HOTCALL_ID_drop_cache + 1 };

extern const struct named_case cases[];
extern sgx_enclave_id_t eid;
extern enum hotcall_route route;
extern struct hotcall *runtime;
extern pthread_t ocall_thread; /* of the last host_answer() */

/* What add() has been given, and the requests that the runtime has carried. */
int64_t total(void);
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
