/* Remembers the enclaves, even while dormant, and numbers them for each session. The SDK's ids
 * will not do: forked workers may all have the same one. */
#include <errno.h>
#include <stdlib.h>

#include "preload.h"

enum { MAX_LIVE_ENCLAVES = 1024 };

static struct enclave {
    sgx_enclave_id_t eid; /* 0 if the entry is free */
    char *path;
    uint64_t serial; /* of the link that `number` is for */
    uint32_t number;
} live[MAX_LIVE_ENCLAVES];

static struct enclave *find(sgx_enclave_id_t eid)
{
    for (size_t i = 0; i < MAX_LIVE_ENCLAVES; i++) {
        if (live[i].eid == eid) {
            return &live[i];
        }
    }
    return NULL;
}

static void send(struct thread *self, enum record_type type, const struct enclave *enclave,
                 uint64_t time)
{
    char urts_path[PATH_MAX];
    const char *strings[3] = {enclave->path ? enclave->path : "", "", ""};
    Dl_info urts;
    if (type == RECORD_CREATE && dladdr(hooks_real_ecall(), &urts)) {
        void *library = dlopen(urts.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        strings[1] = realpath(urts.dli_fname, urts_path) ? urts_path : "";
        if (library) {
            strings[2] = urts_describe(library, urts.dli_fname);
            dlclose(library);
        }
    }
    size_t size = sizeof(struct enclave_record);
    for (size_t i = 0; i < 3; i++) {
        size += strlen(strings[i]) + 1;
    }
    struct enclave_record *record = ring_reserve(self, type, size, true);
    if (record) {
        record->time = time;
        record->eid = enclave->eid;
        record->enclave = enclave->number;
        char *text = record->strings;
        for (size_t i = 0; i < 3; i++) {
            text = stpcpy(text, strings[i]) + 1;
        }
        ring_publish(self, &record->head);
    }
}

static void announce(struct thread *self, struct enclave *enclave, uint64_t created)
{
    if (enclave->serial != self->link->serial) {
        enclave->serial = self->link->serial;
        enclave->number = ++self->session->n_enclaves;
        send(self, RECORD_CREATE, enclave, created);
    }
}

uint32_t enclave_announce(struct thread *self, sgx_enclave_id_t eid, const char **path)
{
    struct enclave unknown = {.eid = eid}, *known = eid ? find(eid) : NULL;
    struct enclave *enclave = known ? known : &unknown;
    announce(self, enclave, 0);
    *path = enclave->path ? enclave->path : "";
    return enclave->number;
}

static void forget(struct enclave *enclave)
{
    if (active) {
        bindings_forget(active, enclave->eid);
    }
    free(enclave->path);
    *enclave = (struct enclave){0};
}

static void change(sgx_enclave_id_t eid, const char *file, bool created)
{
    int saved = errno;
    struct thread *self = dormant() ? NULL : thread_enter();
    if (eid && tracer_lock()) {
        struct enclave *enclave = find(eid);
        if (enclave && !created && self && enclave->serial == self->link->serial) {
            send(self, RECORD_DESTROY, enclave, session_now());
        }
        /* If it is created, the old one is a parent's, whose id this process has reused. */
        forget(enclave ? enclave : &(struct enclave){.eid = eid});
        enclave = created ? find(0) : NULL;
        if (enclave) {
            *enclave = (struct enclave){.eid = eid, .path = file ? realpath(file, NULL) : NULL};
            control_hang_doorbell();
        }
        if (enclave && self) {
            announce(self, enclave, session_now());
        }
        tracer_unlock();
    }
    if (self) {
        thread_set_busy(self, false);
    }
    errno = saved;
}

void enclave_created(sgx_enclave_id_t eid, const char *file)
{
    change(eid, file, true);
}

void enclave_destroyed(sgx_enclave_id_t eid)
{
    change(eid, NULL, false);
}
