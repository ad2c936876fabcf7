/* Loads enclaves with the uRTS that the recorded program used, whichever that was. */
#include <stdio.h>

#include "player.h"
#include "sgx_urts.h"

enum { MAX_ENCLAVES = 64, WAKE_ATTEMPTS = 20000, STEADY_REQUESTS = 100 };

#define EACH_FOLDED(each)                                                                          \
    (struct enclave * (each) = next_folded(enclaves); (each); (each) = next_folded((each) + 1))

struct enclave *enclave;
_Atomic uint64_t ocalls;

static struct enclave enclaves[MAX_ENCLAVES];
static _Atomic uint64_t entries, worker_entries;

static struct enclave *next_folded(struct enclave *each)
{
    while (each < enclaves + MAX_ENCLAVES && !each->fold) {
        each++;
    }
    return each < enclaves + MAX_ENCLAVES ? each : NULL;
}

/* Transitions are counted here, below the engine, and so do not rest on its word. */
static sgx_status_t enter(sgx_enclave_id_t slot, int id, const void *table, void *ms)
{
    (*(is_playing ? &entries : &worker_entries))++;
    return enclaves[slot].ecall(enclaves[slot].eid, id, table, ms);
}

sgx_status_t enclave_ecall(int id, void *ms)
{
    struct fold *fold = enclave->fold;
    struct scripts *scripts = &enclave->scripts;
    sgx_status_t status = fold ? fold_ecall(fold, id, ms, enter)
                               : enter((size_t)(enclave - enclaves), id, enclave->table, ms);
    if (!fold || !fold_queued(fold)) {
        *scripts = (struct scripts){0};
    }
    return status;
}

sgx_status_t enclave_graph(const struct hotcall_program *program)
{
    enum hotcall_route route = tape->mode & MODE_HOT_GRAPHS ? HOTCALL_HOT : HOTCALL_ORDINARY;
    fold_flush(enclave->fold);
    sgx_status_t status = hotcall_submit(fold_runtime(enclave->fold, route), program, NULL);
    enclave->scripts = (struct scripts){0};
    return status;
}

void enclave_use(uint64_t slot)
{
    if (slot >= MAX_ENCLAVES) {
        fail("cannot replay more than %d enclaves", MAX_ENCLAVES);
    }
    enclave = &enclaves[slot];
}

void enclave_create(const uint64_t operands[6])
{
    const char *file = (const char *)operands[1], *urts_path = (const char *)operands[2];
    enclave_use(operands[0]);
    void *urts = dlopen(urts_path, RTLD_NOW);
    __typeof__(sgx_create_enclave) *create = urts ? dlsym(urts, "sgx_create_enclave") : NULL;
    enclave->ecall = create ? dlsym(urts, "sgx_ecall") : NULL;
    if (!enclave->ecall) {
        fail("cannot load the uRTS: %s", dlerror());
    }
    snprintf(tape->backend, sizeof tape->backend, "%s", urts_describe(urts, urts_path));

    sgx_launch_token_t token = {0};
    int updated = 0;
    sgx_status_t status = create(file, 1, &token, &updated, &enclave->eid, NULL);
    if (status == SGX_ERROR_NDEBUG_ENCLAVE) {
        status = create(file, 0, &token, &updated, &enclave->eid, NULL);
    }
    if (status != SGX_SUCCESS) {
        fail("cannot create the enclave %s: error %#x", file, status);
    }
    enclave->layout = (const struct edl_layout *)operands[3];
    static struct fold_totals totals;
    struct fold_setup setup = {
        .plan = tape->plan,
        .tallies = tape->tallies,
        .totals = &totals,
        .eid = operands[0],
        .table = ocall_table(enclave->layout->n_ocalls),
        .ecall = enter,
        .runtime_ecall = (int)operands[4],
    };
    enclave->table = setup.table;
    enclave->fold = tape->plan ? fold_open(&setup) : NULL;
    if (tape->plan && !enclave->fold) {
        fail("there is not enough memory for the plan's caches");
    }
}

void enclaves_count(uint64_t figures[N_FIGURES])
{
    figures[TRANSITIONS] = entries + ocalls;
    figures[CROSSINGS] = figures[TRANSITIONS] + worker_entries;
    for
        EACH_FOLDED(each)
        {
            const struct hotcall *runtime = fold_runtime(each->fold, HOTCALL_HOT);
            figures[TRANSITIONS] += runtime ? hotcall_count(runtime, HOTCALL_HOT) : 0;
            runtime = fold_runtime(each->fold, HOTCALL_ORDINARY);
            figures[CROSSINGS] -= runtime ? hotcall_count_ocalls(runtime) : 0;
        }
}

/* So that a hot variant is measured with its worker running, as it is under load. */
void enclaves_wake_workers(void)
{
    static const struct hotcall_program nothing;
    for
        EACH_FOLDED(each)
        {
            struct hotcall *runtime = fold_runtime(each->fold, HOTCALL_HOT);
            /* A worker often wakes on the caller's core, and needs a moment to move to its own. */
            for (int i = 0, streak = 0; runtime && i < WAKE_ATTEMPTS && streak < STEADY_REQUESTS;
                 i++) {
                uint64_t before = hotcall_count(runtime, HOTCALL_HOT);
                hotcall_submit(runtime, &nothing, NULL);
                streak = hotcall_count(runtime, HOTCALL_HOT) == before ? 0 : streak + 1;
            }
        }
}

void enclaves_flush(void)
{
    struct enclave *in_use = enclave;
    for
        EACH_FOLDED(each)
        {
            enclave = each;
            fold_flush(each->fold);
        }
    enclave = in_use;
}

void enclaves_close(void)
{
    enclaves_flush();
    for
        EACH_FOLDED(each)
        {
            fold_stop(each->fold);
            fold_close(each->fold);
        }
}
