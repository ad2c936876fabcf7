/* Before the first call between a program and an enclave, asks the recorder whether an EDL fits
 * them. No argument is read until the recorder has confirmed an EDL. */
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

/* Returns the index of the pairing for this table and enclave, and posts a query if the pairing is
 * new. Returns MAX_PAIRINGS if the session has no space for another. */
static uint32_t find_or_post_pairing(struct session *session, const struct urts_ocall_table *table,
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
    uint64_t deadline = session_now() + (session->patience_ns ? LOSSLESS_PATIENCE_NS : PATIENCE_NS);
    while (index < MAX_PAIRINGS && session->pairings[index].state != PAIRING_ANSWERED) {
        if (session_now() > deadline || !collector_lives(session)) {
            return MAX_PAIRINGS;
        }
        wait_for_collector();
    }
    return (uint16_t)index;
}

/* Returns an unused binding, or NULL. Entries are reused only when all have been used once, because
 * a call in flight may still refer to the binding of an enclave that was destroyed under it. */
static struct binding *unused_binding(struct link *link)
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

struct lookup {
    struct thread *thread;
    sgx_enclave_id_t eid;
    const struct urts_ocall_table *table;
    const struct binding *found;
};

static void bind(void *argument)
{
    struct lookup *lookup = argument;
    struct thread *self = lookup->thread;
    lookup->found = find(self->link, lookup->eid, lookup->table);
    struct binding *binding = lookup->found ? NULL : unused_binding(self->link);
    if (binding) {
        const char *path;
        binding->enclave = enclave_announce(self, lookup->eid, &path);
        binding->pairing =
            await_answer(self->session,
                         find_or_post_pairing(self->session, ocalls_original(lookup->table), path));
        binding->layout = session_layout(self->session, binding->pairing);
        binding->module = module_number(self->session, path);
        binding->is_debug = enclave_is_debug(lookup->eid) && binding->module != UNKNOWN_MODULE;
        binding->eid = lookup->eid;
        binding->table = lookup->table;
        binding->used = true; /* set last, because other threads search without the lock */
        lookup->found = binding;
    }
}

const struct binding *binding_for(struct thread *self, sgx_enclave_id_t eid,
                                  const struct urts_ocall_table *table)
{
    struct lookup lookup = {self, eid, table, find(self->link, eid, table)};
    if (!lookup.found) {
        thread_start_delay(self);
        tracer_locked(bind, &lookup);
    }
    return lookup.found;
}
