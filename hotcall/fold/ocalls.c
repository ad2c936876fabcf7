/* Notices OCalls: a call that made one did more than return a value, and an ECall made from one
 * cannot carry a graph. The tables are never freed, since the uRTS keeps pointers to them. */
#include "engine.h"

#define N_THUNKS 4096

__thread struct presence presence;

/* The tables of thunks lie here end to end, each after its count. Thunk i belongs to word i. */
static uintptr_t words[N_THUNKS];
static size_t n_words;
static struct {
    const struct urts_ocall_table *table, *original;
    urts_bridge *bridge;
    _Atomic sgx_enclave_id_t eid; /* the latest that the table was given to */
    struct fold_totals *totals;
    uint64_t flags;
} targets[N_THUNKS];

static struct fold *folds;
static pthread_mutex_t folds_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before any fold's own */

URTS_DEFINE_THUNKS(fold_thunks, N_THUNKS, dispatch);

/* Without `own`, the OCall came on some worker's thread, and could be any trip's. */
static void mark(struct fold *fold, const struct trip *own)
{
    if (!fold_lock(fold)) {
        return;
    }
    for (struct trip *trip = fold->in_flight; trip; trip = trip->next) {
        int64_t stage = trip_stage(trip);
        if ((!own || trip == own) && stage != NOT_STARTED) {
            trip->made_ocall.data[stage] = true;
        }
    }
    fold_unlock(fold);
}

static void note_ocall(const struct trip *own, bool is_hot)
{
    if (own) {
        mark(own->fold, own);
        if (is_hot && own->fold->runtimes[HOTCALL_ORDINARY]) {
            hotcall_expect_ocalls(own->fold->runtimes[HOTCALL_ORDINARY]);
        }
        return;
    }
    pthread_mutex_lock(&folds_lock);
    for (struct fold *fold = folds; fold; fold = fold->next) {
        mark(fold, NULL);
    }
    pthread_mutex_unlock(&folds_lock);
}

static sgx_status_t make_ocall(struct detour *detour)
{
    return ((urts_bridge *)detour->context)(detour->ms);
}

static sgx_status_t run_hot(void *ms, uint32_t thunk)
{
    const struct urts_ocall_table *table = targets[thunk].table;
    int id = (int)(&words[thunk] - (const uintptr_t *)table->bridges);
    return entry_detour(&(struct detour){ROUTE_HOT, true, id, targets[thunk].eid, table, ms,
                                         make_ocall, .context = (void *)targets[thunk].bridge});
}

__attribute__((used)) static sgx_status_t dispatch(void *ms, uint32_t thunk)
{
    targets[thunk].totals->ocalls++;
    if (!(targets[thunk].flags & FOLD_UNTOUCHED)) {
        note_ocall(presence.trip, targets[thunk].flags & FOLD_HOT);
    }
    bool was_nested = presence.is_nested;
    presence.is_nested = true;
    bool is_hot = targets[thunk].flags & FOLD_HOT && !presence.has_entered;
    sgx_status_t status = is_hot ? run_hot(ms, thunk) : targets[thunk].bridge(ms);
    presence.is_nested = was_nested;
    return status;
}

static bool stands_for(size_t at, const struct urts_ocall_table *table)
{
    bool same = words[at] == table->count;
    for (size_t i = 0; same && i < table->count; i++) {
        same = targets[at + 1 + i].bridge == table->bridges[i];
    }
    return same;
}

static const struct urts_ocall_table *wrap(const struct fold_setup *setup)
{
    const struct urts_ocall_table *table = setup->table;
    const uint64_t *flags = FOLD_ITEMS(setup->plan, setup->plan->ocall_flags);
    size_t at = 0;
    while (at < n_words && !stands_for(at, table)) {
        at += 1 + words[at];
    }
    if (at == n_words && table->count < N_THUNKS - n_words) {
        targets[at].original = table;
        words[n_words++] = table->count;
        for (size_t i = 0; i < table->count; i++, n_words++) {
            words[n_words] = (uintptr_t)fold_thunks[n_words];
            targets[n_words].table = (const struct urts_ocall_table *)&words[at];
            targets[n_words].bridge = table->bridges[i];
            targets[n_words].totals = setup->totals;
            targets[n_words].flags = i < setup->plan->ocall_flags.n ? flags[i] : 0;
        }
    }
    for (size_t i = 0; at < n_words && i < table->count; i++) {
        targets[at + 1 + i].eid = setup->eid;
    }
    return at < n_words ? (const struct urts_ocall_table *)&words[at] : NULL;
}

__attribute__((visibility("default"))) const struct urts_ocall_table *
callfold_original_table(const struct urts_ocall_table *table)
{
    size_t at = ((uintptr_t)table - (uintptr_t)words) / sizeof *words;
    return at < N_THUNKS ? targets[at].original : table;
}

/* A child has none of its parent's enclaves, nor the threads that held their locks. */
static void forget_folds(void)
{
    folds = NULL;
    pthread_mutex_init(&folds_lock, NULL);
}

bool ocalls_watch(struct fold *fold)
{
    pthread_mutex_lock(&folds_lock);
    if (!n_words) {
        pthread_atfork(NULL, NULL, forget_folds);
    }
    fold->setup.table = wrap(&fold->setup);
    fold->next = folds;
    folds = fold;
    pthread_mutex_unlock(&folds_lock);
    return fold->setup.table;
}

void ocalls_unwatch(struct fold *fold)
{
    pthread_mutex_lock(&folds_lock);
    struct fold **link = &folds;
    while (*link && *link != fold) {
        link = &(*link)->next;
    }
    if (*link) {
        *link = fold->next;
    }
    pthread_mutex_unlock(&folds_lock);
}
