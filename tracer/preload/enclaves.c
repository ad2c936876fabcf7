/* Remembers the process's enclaves, even while the tracer is dormant, and numbers them for each
 * session. The SDK's ids cannot serve as those numbers, since forked workers may all have the same
 * id. */
#include <stdlib.h>

#include "preload.h"

enum { MAX_LIVE_ENCLAVES = 1024 };

static struct enclave {
    sgx_enclave_id_t eid; /* 0 if the entry is free */
    char *path;
    bool is_debug;
    uint64_t serial; /* the serial number of the link in which `number` is valid */
    uint32_t number;
} live[MAX_LIVE_ENCLAVES];

static atomic_bool has_other_than_debug;

const struct urts *_Atomic described_urts;

void enclaves_describe_urts(void *function)
{
    static struct urts described;
    static atomic_flag is_taken = ATOMIC_FLAG_INIT;
    Dl_info place;
    if (described_urts || !dladdr(function, &place)) {
        return;
    }
    int saved = errno;
    void *library = dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    const char *backend = library ? urts_describe(library, place.dli_fname) : "";
    if (!atomic_flag_test_and_set(&is_taken)) {
        described.backend = backend;
        described.is_sdk_simulation = strcmp(backend, URTS_SDK_SIMULATION) == 0;
        described.find_origin =
            library ? (urts_find_origin *)dlsym(library, URTS_FIND_ORIGIN) : NULL;
        if (!described.find_origin) {
            (void)dlerror(); /* clear the error, or the program would take it for its own */
        }
        if (!realpath(place.dli_fname, described.path)) {
            *described.path = '\0';
        }
        described_urts = &described;
    }
    errno = saved;
}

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
    const struct urts *known = type == RECORD_CREATE ? described_urts : NULL;
    const char *strings[3] = {enclave->path ? enclave->path : "", known ? known->path : "",
                              known ? known->backend : ""};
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

/* Gives the enclave a number and sends its creation record, unless this session has it already. */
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

bool enclave_is_debug(sgx_enclave_id_t eid)
{
    const struct enclave *known = eid ? find(eid) : NULL;
    return known && known->is_debug;
}

bool enclaves_are_all_debug(void)
{
    return !has_other_than_debug && !injected;
}

static void forget(struct enclave *enclave)
{
    if (active) {
        bindings_forget(active, enclave->eid);
    }
    free(enclave->path);
    *enclave = (struct enclave){0};
}

static void on_created_or_destroyed(sgx_enclave_id_t eid, const char *file, bool created,
                                    bool is_debug)
{
    int saved = errno;
    struct mark mark;
    struct thread *self = dormant() ? NULL : thread_enter(&mark);
    if (eid && tracer_lock()) {
        struct enclave *enclave = find(eid);
        if (enclave && !created && self && enclave->serial == self->link->serial) {
            send(self, RECORD_DESTROY, enclave, session_now());
        }
        /* If a new enclave's id is already listed, that entry was inherited from a parent
         * process. */
        forget(enclave ? enclave : &(struct enclave){.eid = eid});
        enclave = created ? find(0) : NULL;
        if (enclave) {
            *enclave = (struct enclave){.eid = eid, .path = file ? realpath(file, NULL) : NULL};
            enclave->is_debug = is_debug;
            control_create_doorbell();
        }
        if (enclave && self) {
            announce(self, enclave, session_now());
        }
        tracer_unlock();
    }
    if (self) {
        thread_set_busy(self, NULL);
    }
    errno = saved;
}

void enclave_creation_failed(sgx_status_t status)
{
    if (tracer_lock()) {
        if (active) {
            active->session->creation_error = status;
        }
        tracer_unlock();
    }
}

void enclave_created(sgx_enclave_id_t eid, const char *file, bool is_debug)
{
    if (!is_debug) {
        has_other_than_debug = true;
    }
    unload_count++; /* it may lie where another enclave lay, whose stacks are remembered */
    on_created_or_destroyed(eid, file, true, is_debug);
}

void enclave_destroyed(sgx_enclave_id_t eid)
{
    on_created_or_destroyed(eid, NULL, false, false);
}
