/* The engine's dealings with the host: the uRTS, threads and processes. */
#ifndef ENGINE_HOST_H
#define ENGINE_HOST_H

#include "../call.h"
#include "detour.h"

/* ---- entry.c: the caller must not hold the engine's lock while it enters the enclave. ---- */

/* Makes an ordinary ECall through `entry`, or through the uRTS's sgx_ecall if `entry` is NULL. */
sgx_status_t entry_cross(struct engine *engine, int id, void *ms, engine_entry *entry);
/* Runs a graph in the enclave. With `is_hot`, it offers the graph to the worker first. */
sgx_status_t entry_submit(struct engine *engine, const struct hotcall_program *wire, bool is_hot);
/* Offers one call to the worker, and makes an ordinary ECall if the enclave's runtime refuses. */
sgx_status_t entry_call_hot(struct engine *engine, struct call *call);
/* Makes one call by an ordinary ECall to the enclave's runtime, which attaches the transition's
 * mailbox first. If the runtime refuses, the call is made without. */
sgx_status_t entry_call_with_mailbox(struct engine *engine, struct call *call);
/* Stands in for the proxy of hotcall_enter. The engine gives hotcall_open() its own address in
 * place of an enclave's id, and gets that address back here. */
sgx_status_t entry_for_runtime(sgx_enclave_id_t engine, void *request);
/* Runs `detour->make`, through the tracer if one is loaded, so that a recording shows the call. */
sgx_status_t entry_detour(struct detour *detour);
/* Notes that a thread of the engine may hold a TCS for the next 200 ms. During that time, a call
 * that finds no free TCS is retried. This function works with or without the lock. */
void entry_note_borrowing(struct engine *engine);

/* ---- workers.c: only workers_claim() is called with the engine's lock. ---- */

/* Decides from the rules and the routing which workers the engine needs, but starts none. */
void workers_plan(struct engine *engine);
/* Counts this thread as a user of the workers, and starts them if they are not running. */
void workers_start(struct engine *engine);
/* Reserves the ECall worker for a transition. Returns false if the transition must be an ordinary
 * one. `ecall` is the call that the program is waiting for, or NULL. */
bool workers_claim(struct transition *transition, const struct ecall *ecall);
/* Turns the hot OCalls back into ordinary ones, for good. */
void workers_end_hot_ocalls(struct engine *engine);
/* Ends the worker threads, but leaves their runtime allocated for threads that still use it. */
void workers_stop(struct engine *engine);
/* Ends the worker threads and the watchdog, and frees their runtime if no other thread can be using
 * it. The caller must be counted in `n_users`. */
void workers_end(struct engine *engine);
/* Calls workers_end() for a caller that is not counted in `n_users`, if the engine is open. */
void workers_end_if_open(struct engine *engine);
/* Forgets the workers in a forked child, which has none of the parent's other threads. */
void workers_forget_in_child(void);
/* Takes a thread that is ending off the count of users. The last user ends all workers. */
void workers_leave(void);

/* ---- threads.c ---- */

/* Returns whether glibc is running the exit handlers on this thread because all other threads have
 * ended. It needs no lock. */
bool thread_is_last_exit(void);
/* Returns whether the process has no thread but this one and the workers, and no other process
 * shares the enclave. */
bool process_is_alone(struct engine *engine);

/* ---- timer.c ---- */

/* Makes sure that a thread will flush the queue at its deadline. Returns false if none starts. */
bool timer_start(struct engine *engine);

/* ---- forks.c ---- */

/* Registers the three fork handlers of sharing.c with pthread_atfork(). */
void forks_watch(void);

/* ---- sharing.c ---- */

/* Flushes every queue and ends the workers. It takes the registry's lock and every engine's lock,
 * and holds them across the fork, so that the child gets a consistent copy. */
void sharing_before_fork(void);
/* After the fork, each of these two drops the locks that sharing_before_fork() took. */
void sharing_in_parent(void);
void sharing_in_child(void);
void sharing_free(struct engine *engine);

/* The remaining functions may be called only while the engine's `is_shared` is set. */

/* Empties the caches if another process may have changed the enclave since the last look. */
void sharing_catch_up(struct engine *engine);
void sharing_begin_transition(struct transition *transition);
void sharing_end_transition(struct transition *transition, sgx_status_t status);
/* Returns whether every other process has let go of the enclave, and if so clears `is_shared`. */
bool sharing_has_ended(struct engine *engine);

#endif
