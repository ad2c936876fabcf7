/* What the runtime offers to the engine alone, so that it can fold a request's OCalls. */
#ifndef HOTCALL_FOR_ENGINE_H
#define HOTCALL_FOR_ENGINE_H

#include "hotcall_runtime.h"

/* Runs a hot OCall for the thread that has this mailbox. */
typedef sgx_status_t hotcall_ocall_server(uint32_t id, void *ms, void *mailbox);

/* Has the OCall worker call `server` in place of the bridges. An OCall is then hot only on a thread
 * whose mailbox permits that. Call it before the first hotcall_choose_ocall(). */
void hotcall_set_ocall_server(struct hotcall *runtime, hotcall_ocall_server *server);
/* Gives a mailbox to the requests that the ECall worker takes from now on. It may be NULL. */
void hotcall_set_worker_mailbox(struct hotcall *runtime, const void *mailbox);

#endif
