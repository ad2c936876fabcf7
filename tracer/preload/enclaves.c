/* Numbers the enclaves. The SDK's ids will not do: a forked child has its parent's. */
#include <errno.h>
#include <stdlib.h>

#include "preload.h"

enum { MAX_LIVE_ENCLAVES = 1024 };

static struct {
    _Atomic sgx_enclave_id_t eid; /* 0 if the entry is free */
    _Atomic uint32_t number;
} live[MAX_LIVE_ENCLAVES];
static _Atomic size_t n_live;

uint32_t enclave_number(sgx_enclave_id_t eid)
{
    for (size_t i = 0; eid && i < n_live; i++) {
        if (live[i].eid == eid) {
            return live[i].number;
        }
    }
    return 0;
}

static void send(enum record_type type, sgx_enclave_id_t eid, uint32_t number,
                 const char *const strings[3])
{
    struct thread *self = thread_self();
    size_t size = sizeof(struct enclave_record);
    if (!self || self->busy) {
        return;
    }
    self->busy = true;
    for (size_t i = 0; i < 3; i++) {
        size += strlen(strings[i]) + 1;
    }
    struct enclave_record *record = ring_reserve(self, type, size, true);
    if (record) {
        record->time = session_now();
        record->eid = eid;
        record->enclave = number;
        char *text = record->strings;
        for (size_t i = 0; i < 3; i++) {
            text = stpcpy(text, strings[i]) + 1;
        }
        ring_publish(self, &record->head);
    }
    self->busy = false;
}

static uint32_t add(sgx_enclave_id_t eid)
{
    uint32_t number = ++session->n_enclaves;
    for (size_t i = 0; i < MAX_LIVE_ENCLAVES; i++) {
        sgx_enclave_id_t none = 0;
        if (atomic_compare_exchange_strong(&live[i].eid, &none, eid)) {
            live[i].number = number;
            size_t seen = n_live;
            while (seen <= i && !atomic_compare_exchange_weak(&n_live, &seen, i + 1)) {
            }
            break;
        }
    }
    return number;
}

void enclave_created(sgx_enclave_id_t eid, const char *file, void *urts_function)
{
    if (!recording() || enclave_number(eid)) {
        return; /* one form of sgx_create_enclave may call another */
    }
    int saved = errno;
    char path[PATH_MAX], urts_path[PATH_MAX];
    const char *strings[3] = {file && realpath(file, path) ? path : "", "", ""};
    Dl_info urts;
    void *library = NULL;
    if (dladdr(urts_function, &urts) && realpath(urts.dli_fname, urts_path)) {
        library = dlopen(urts.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    if (library) {
        strings[1] = urts_path;
        strings[2] = urts_describe(library, urts_path);
        dlclose(library);
    }
    send(RECORD_CREATE, eid, add(eid), strings);
    errno = saved;
}

void enclave_destroyed(sgx_enclave_id_t eid)
{
    int saved = errno;
    for (size_t i = 0; recording() && i < n_live; i++) {
        if (live[i].eid == eid) {
            send(RECORD_DESTROY, eid, live[i].number, (const char *[]){"", "", ""});
            live[i].eid = 0;
        }
    }
    errno = saved;
}
