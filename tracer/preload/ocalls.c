/* Intercepts OCalls with thunks, each of which records a call and runs the real bridge.
 *
 * The uRTS keeps the first OCall table that it is given. So a preloaded tracer hands it a table of
 * thunks, which never moves. An injected tracer comes too late for that, and writes the thunks into
 * the program's own table. */
#include "detour.h"
#include "preload.h"

#define N_THUNKS 4096

enum { MAX_TABLES = 256 };

const struct watched *_Atomic latest_substituted;

static struct watched tables[MAX_TABLES];
static _Atomic size_t n_tables;
/* The tables of thunks lie here end to end, each after its count. Thunk i belongs to word i. */
static uintptr_t words[N_THUNKS];
static size_t n_words;
static struct {
    const struct watched *table;
    urts_bridge *bridge, *original;
    int number;
} targets[N_THUNKS];

URTS_DEFINE_THUNKS(ocall_thunks, N_THUNKS, ocall_dispatch);

__attribute__((used)) static sgx_status_t ocall_dispatch(void *ms, uint32_t thunk)
{
    urts_bridge *bridge = targets[thunk].bridge;
    if (dormant()) {
        return bridge(ms);
    }
    const struct watched *table = targets[thunk].table;
    struct request request = {
        .flags = CALL_OCALL,
        .number = targets[thunk].number,
        .eid = table->eid,
        .table = table->original,
        .ms = ms,
        .bridge = (void *)targets[thunk].original,
        .site.frame = __builtin_frame_address(0),
    };
    struct call *call = call_enter(&request);
    sgx_status_t status = bridge(ms);
    call_exit(call, &request, status);
    return status;
}

#pragma weak callfold_original_table

const struct urts_ocall_table *ocalls_original(const struct urts_ocall_table *table)
{
    return callfold_original_table ? callfold_original_table(table) : table;
}

/* Returns whether `watched` still describes `table`. An unloaded plug-in may leave its address to
 * another table, so all bridges are compared after an unload, and otherwise only the first. */
static bool is_same(struct watched *watched, const struct urts_ocall_table *table)
{
    if (watched->original != table || watched->thunks->count != table->count) {
        return false;
    }
    unsigned now = unload_count;
    size_t first_word = (size_t)((const uintptr_t *)watched->thunks->bridges - words);
    for (size_t i = 0; i < (watched->checked_at == now ? 1 : table->count); i++) {
        urts_bridge *bridge = __atomic_load_n(&table->bridges[i], __ATOMIC_RELAXED);
        if (bridge != targets[first_word + i].bridge && bridge != watched->thunks->bridges[i]) {
            return false;
        }
    }
    if (watched->checked_at != now) {
        watched->checked_at = now;
    }
    return true;
}

static struct watched *find(const struct urts_ocall_table *table)
{
    for (size_t i = 0; i < n_tables; i++) {
        if (is_same(&tables[i], table)) {
            return &tables[i];
        }
    }
    return NULL;
}

static struct watched *add(const struct urts_ocall_table *table)
{
    if (n_tables == MAX_TABLES || table->count >= N_THUNKS - n_words) {
        if (active) {
            active->session->ocalls_unseen = true;
        }
        return NULL;
    }
    const struct urts_ocall_table *original = ocalls_original(table);
    struct watched *watched = &tables[n_tables];
    watched->original = table;
    watched->checked_at = unload_count;
    watched->first_bridge = table->bridges[0];
    watched->thunks = (const struct urts_ocall_table *)&words[n_words];
    words[n_words++] = table->count;
    for (size_t number = 0; number < table->count; number++, n_words++) {
        words[n_words] = (uintptr_t)ocall_thunks[n_words];
        targets[n_words].table = watched;
        targets[n_words].bridge = table->bridges[number];
        targets[n_words].original = original->bridges[number];
        targets[n_words].number = (int)number;
    }
    n_tables++; /* incremented last, because other threads search without the lock */
    return watched;
}

static __attribute__((noinline)) struct watched *
begin_watching(const struct urts_ocall_table *table)
{
    int saved = errno;
    if (!tracer_lock()) {
        return NULL;
    }
    struct watched *watched = find(table);
    watched = watched ? watched : add(table);
    if (watched && injected && !watched->patched) {
        for (size_t i = 0; i < table->count; i++) {
            if (!patch_word((void *const *)&table->bridges[i],
                            (void *)watched->thunks->bridges[i])) {
                active->session->ocalls_unseen = true;
            }
        }
        watched->patched = true;
    }
    tracer_unlock();
    errno = saved;
    return watched;
}

const struct urts_ocall_table *ocalls_watch(const struct urts_ocall_table *table,
                                            sgx_enclave_id_t eid)
{
    if (!table || !table->count) {
        return table;
    }
    bool in_place = injected;
    struct watched *watched = find(table);
    if (!watched || (in_place && !watched->patched)) {
        watched = begin_watching(table);
    }
    if (watched && eid && watched->eid != eid) {
        watched->eid = eid;
    }
    if (!watched || in_place) {
        return table;
    }
    if (latest_substituted != watched) {
        latest_substituted = watched;
    }
    return watched->thunks;
}

void ocalls_unpatched(void)
{
    for (size_t i = 0; i < n_tables; i++) {
        tables[i].patched = false;
    }
}
