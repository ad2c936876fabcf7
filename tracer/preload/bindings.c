/* Before the first call between a program and an enclave, asks the recorder whether an EDL fits
 * them. Until it says so, no argument is read. */
#include <unistd.h>

#include "preload.h"

#define PATIENCE_NS UINT64_C(5000000000)
#define LOSSLESS_PATIENCE_NS UINT64_C(120000000000)

static const struct binding *find(struct link *link, sgx_enclave_id_t eid, const void *table)
{
    for (size_t i = 0; i < link->n_bindings; i++) {
        const struct binding *binding = &link->bindings[i];
        if (binding->used && binding->eid == eid && binding->table == table) {
            return binding;
        }
    }
    return NULL;
}

void bindings_forget(struct link *link, sgx_enclave_id_t eid)
{
    for (size_t i = 0; i < link->n_bindings; i++) {
        if (link->bindings[i].eid == eid) {
            link->bindings[i].used = false;
        }
    }
}

static uint32_t ask(struct session *session, const struct urts_ocall_table *table,
                    const char *enclave_path)
{
    struct stack_frame place;
    modules_locate(session, (void *const *)&table, &place, 1);
    uint32_t enclave = module_number(session, enclave_path);
    for (uint32_t i = 0; i < session->n_pairings && i < MAX_PAIRINGS; i++) {
        const struct pairing *other = &session->pairings[i];
        if (other->state != PAIRING_EMPTY && other->program == place.module &&
            other->table == place.address && other->enclave == enclave) {
            return i;
        }
    }
    uint32_t index = session->n_pairings++;
    if (index >= MAX_PAIRINGS) {
        return MAX_PAIRINGS;
    }
    struct pairing *pairing = &session->pairings[index];
    pairing->pid = getpid();
    pairing->program = (uint32_t)place.module;
    pairing->table = place.address;
    pairing->n_ocalls = table ? table->count : 0;
    pairing->enclave = enclave;
    pairing->state = PAIRING_ASKED;
    return index;
}

static uint16_t await_answer(struct session *session, uint32_t index)
{
    uint64_t deadline = session_now() + (session->lossless ? LOSSLESS_PATIENCE_NS : PATIENCE_NS);
    while (index < MAX_PAIRINGS && session->pairings[index].state != PAIRING_ANSWERED) {
        if (session_now() > deadline || !collector_lives(session)) {
            return MAX_PAIRINGS;
        }
        wait_for_collector();
    }
    return (uint16_t)index;
}

/* Entries are reused only when all have been used once: a call in flight may still refer to the
 * binding of an enclave that was destroyed under it. */
static struct binding *vacancy(struct link *link)
{
    if (link->n_bindings < MAX_BINDINGS) {
        return &link->bindings[link->n_bindings++];
    }
    for (size_t i = 0; i < MAX_BINDINGS; i++) {
        if (!link->bindings[i].used) {
            return &link->bindings[i];
        }
    }
    return NULL;
}

static __attribute__((noinline)) const struct binding *
bind(struct thread *self, sgx_enclave_id_t eid, const struct urts_ocall_table *table)
{
    thread_slow_path(self);
    if (!tracer_lock()) {
        return NULL;
    }
    const struct binding *found = find(self->link, eid, table);
    struct binding *binding = found ? NULL : vacancy(self->link);
    if (binding) {
        const char *path;
        binding->enclave = enclave_announce(self, eid, &path);
        binding->pairing =
            await_answer(self->session, ask(self->session, ocalls_original(table), path));
        binding->layout = session_layout(self->session, binding->pairing);
        binding->eid = eid;
        binding->table = table;
        binding->used = true; /* last: other threads find it without the lock */
    }
    tracer_unlock();
    return found ? found : binding;
}

const struct binding *binding_for(struct thread *self, sgx_enclave_id_t eid,
                                  const struct urts_ocall_table *table)
{
    const struct binding *binding = find(self->link, eid, table);
    return binding ? binding : bind(self, eid, table);
}
