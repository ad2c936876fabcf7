/* Asks the recorder to begin an enclave's first sampling window before the first call, and to end
 * its last window while the enclave is still mapped. Otherwise a short program would get no
 * sample. */
#include <stdlib.h>
#include <unistd.h>

#include "preload.h"

#define PATIENCE_NS UINT64_C(5000000000)
enum { REMEMBERED = 4096 };

/* These are the enclaves that this process has called, each with its link's serial number. */
static _Atomic uint64_t called[REMEMBERED];
static atomic_bool has_called, watches_exit;

/* Posts a request to the recorder, and waits for the answer for at most PATIENCE_NS. */
static void ask(struct session *session, enum sample_event event, uint32_t enclave,
                sgx_enclave_id_t eid)
{
    struct sampling *sampling = &session->sampling;
    uint64_t ticket = ++sampling->n_requests, deadline = session_now() + PATIENCE_NS;
    struct sample_request *request = &sampling->requests[ticket % SAMPLE_REQUESTS];
    request->event = event;
    request->pid = (uint64_t)getpid();
    request->enclave = enclave;
    request->eid = eid;
    request->flush_pages = (uintptr_t)sampling->flush_pages;
    request->asked = ticket;
    while (request->answered < ticket && sampling->is_on && session_now() < deadline &&
           collector_lives(session)) {
        wait_for_collector();
    }
}

static void end(enum sample_event event, sgx_enclave_id_t eid)
{
    int saved = errno;
    /* The lock keeps the session mapped. */
    if (has_called && tracer_lock()) {
        if (active && active->session->sampling.is_on) {
            ask(active->session, event, 0, eid);
        }
        tracer_unlock();
    }
    errno = saved;
}

void working_set_end(sgx_enclave_id_t eid)
{
    end(SAMPLE_DESTROY, eid);
}

static void end_all(void)
{
    end(SAMPLE_PROCESS_EXIT, 0);
}

void working_set_begin(struct thread *self, const struct binding *binding)
{
    uint64_t key = self->link->serial << 32 | binding->enclave;
    _Atomic uint64_t *slot = &called[binding->enclave % REMEMBERED];
    if (*slot != key && atomic_exchange(slot, key) != key) {
        has_called = true;
        /* atexit() is used because a destructor could run after the uRTS's, which unmap the
         * enclaves. */
        if (!atomic_exchange(&watches_exit, true)) {
            (void)atexit(end_all);
        }
        thread_start_delay(self);
        ask(self->session, SAMPLE_FIRST_CALL, binding->enclave, binding->eid);
    }
}

/* A child has page tables of its own, so it is sampled apart from its parent. */
static void after_fork(void)
{
    if (atomic_exchange(&has_called, false)) {
        for (size_t i = 0; i < REMEMBERED; i++) {
            called[i] = 0;
        }
    }
}

__attribute__((constructor)) static void watch_fork(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}
