/* Sees OCalls by giving the uRTS a table of thunks in place of the program's.
 *
 * The uRTS keeps the first table that it gets, so a wrapped table never moves and is never freed.
 */
#include "preload.h"

#define N_THUNKS 4096

enum { MAX_TABLES = 256 };

struct wrapped {
    const struct urts_ocall_table *_Atomic original;
    const struct urts_ocall_table *table;
    _Atomic uint32_t enclave; /* for an OCall that no ECall encloses */
};

static struct wrapped tables[MAX_TABLES];
static _Atomic size_t n_tables, n_words;
/* The tables lie here end to end: a count, then the thunks. Thunk i belongs to word i. */
static uintptr_t words[N_THUNKS];
static struct {
    const struct wrapped *wrapped;
    int number;
} targets[N_THUNKS];

URTS_DEFINE_THUNKS(ocall_thunks, N_THUNKS, ocall_dispatch);

bool ocalls_fit_edl(const struct urts_ocall_table *table)
{
    const struct edl_layout *layout = session_layout(session);
    return layout->n_ecalls && (!table || table->count == layout->n_ocalls);
}

__attribute__((used)) static sgx_status_t ocall_dispatch(void *ms, uint32_t thunk)
{
    const struct wrapped *wrapped = targets[thunk].wrapped;
    int number = targets[thunk].number;
    urts_bridge *bridge = wrapped->original->bridges[number];
    if (!recording()) {
        return bridge(ms);
    }
    unsigned flags = CALL_OCALL | (ocalls_fit_edl(wrapped->original) ? CALL_DESCRIBED : 0);
    struct call *call = call_enter(flags, wrapped->enclave, number, ms, (void *)bridge);
    sgx_status_t status = bridge(ms);
    call_exit(call, status);
    return status;
}

/* Two threads may both wrap one table. That wastes thunks, but takes no lock. */
static const struct urts_ocall_table *wrap(const struct urts_ocall_table *table, uint32_t enclave)
{
    size_t index = n_tables++, first = atomic_fetch_add(&n_words, table->count + 1);
    if (index >= MAX_TABLES || table->count >= N_THUNKS || first + table->count >= N_THUNKS) {
        session->ocalls_unseen = true;
        return table;
    }
    struct wrapped *wrapped = &tables[index];
    words[first] = table->count;
    for (size_t number = 0; number < table->count; number++) {
        size_t thunk = first + 1 + number;
        words[thunk] = (uintptr_t)ocall_thunks[thunk];
        targets[thunk].wrapped = wrapped;
        targets[thunk].number = (int)number;
    }
    wrapped->table = (const struct urts_ocall_table *)&words[first];
    wrapped->enclave = enclave;
    wrapped->original = table; /* last: other threads find the entry by it */
    return wrapped->table;
}

const struct urts_ocall_table *ocalls_wrap(const struct urts_ocall_table *table, uint32_t enclave)
{
    if (!table || !table->count) {
        return table;
    }
    for (size_t i = 0; i < n_tables && i < MAX_TABLES; i++) {
        if (tables[i].original == table && tables[i].table->count == table->count) {
            if (tables[i].enclave != enclave) {
                tables[i].enclave = enclave;
            }
            return tables[i].table;
        }
    }
    return wrap(table, enclave);
}
