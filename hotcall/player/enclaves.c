/* Creates and calls the enclaves of a replay, through the same uRTS library that the recorded
 * program used. */
#include <stdio.h>

#include "player.h"
#include "sgx_urts.h"

enum { MAX_ENCLAVES = 64, WAKE_ATTEMPTS = 20000, STEADY_REQUESTS = 100 };

struct enclave *enclave;
_Atomic uint64_t exits;
struct total_counts totals;

static struct enclave enclaves[MAX_ENCLAVES];
static _Atomic uint64_t entries, worker_entries;

sgx_enclave_id_t number_of(const struct enclave *each)
{
    return (sgx_enclave_id_t)(each - enclaves) + 1;
}

/* Makes a real ECall. The entries are counted here, below the engine, so that the measured figures
 * do not depend on the engine's own counters. */
static sgx_status_t enter(sgx_enclave_id_t number, int id, const void *table, void *ms)
{
    if (is_playing) {
        entries++;
    } else {
        worker_entries++;
    }
    return enclaves[number - 1].ecall(enclaves[number - 1].eid, id, ocalls_counted(table), ms);
}

static bool prepare(const struct engine_request *request, struct enclave_file file,
                    struct engine_setup *setup)
{
    (void)file;
    *setup = packed_setup(image->plan);
    setup->interface = request->eid; /* so each enclave is flushed alone, with its own scripts */
    setup->ecall = enter;
    setup->runtime_ecall = enclaves[request->eid - 1].runtime_ecall;
    setup->routing = image->mode & MODE_ALL_HOT ? ROUTE_ALL_HOT : ROUTE_BY_RULES;
    setup->deadline_us = 0;
    setup->audit = (struct audit){&totals, image->tallies, image->n_tallies, false};
    return true;
}

static struct engine_request request_for(int id, void *ms)
{
    return (struct engine_request){
        number_of(enclave), id, enclave->table, ms, enter, prepare, NULL};
}

sgx_status_t enclave_ecall(int id, void *ms)
{
    struct scripts *scripts = &enclave->scripts;
    struct engine_request request = request_for(id, ms);
    sgx_status_t status =
        image->plan ? engine_ecall(&request) : enter(request.eid, id, request.table, ms);
    ocalls_catch_up();
    if (!engine_queued(request.eid) && !is_in_bundle) {
        /* Every call so far has run, so an OCall that is still expected will never come. */
        *scripts = (struct scripts){0};
    }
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
    snprintf(image->backend, sizeof image->backend, "%s", urts_describe(urts, urts_path));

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
    enclave->table = ocall_table(enclave->layout->n_ocalls);
    enclave->runtime_ecall = (int)operands[4];
    if (image->plan) {
        struct engine_request request = request_for(0, NULL);
        engine_announce(request.eid, (struct enclave_file){0});
        if (!engine_open(&request)) {
            fail("there is not enough memory for the plan's caches");
        }
    }
}

void enclaves_count(uint64_t figures[N_FIGURES])
{
    figures[TRANSITIONS] = entries + exits;
    figures[CROSSINGS] = figures[TRANSITIONS] + worker_entries;
    for (sgx_enclave_id_t number = 1; number <= MAX_ENCLAVES; number++) {
        const struct hotcall *workers = engine_workers(number);
        if (workers) {
            figures[TRANSITIONS] +=
                hotcall_count(workers, HOTCALL_HOT) + hotcall_count_ocalls(workers);
        }
    }
}

/* Sends empty graphs until each worker takes 100 in a row, so that a hot variant is measured with
 * its worker polling, as it would be under load. */
void enclaves_wake_workers(void)
{
    static const struct hotcall_program nothing;
    for (sgx_enclave_id_t number = 1; number <= MAX_ENCLAVES; number++) {
        struct hotcall *workers = engine_workers(number);
        /* A worker often wakes on the caller's core, and needs a moment to move to its own. */
        for (int i = 0, streak = 0; workers && i < WAKE_ATTEMPTS && streak < STEADY_REQUESTS; i++) {
            uint64_t before = hotcall_count(workers, HOTCALL_HOT);
            hotcall_submit(workers, &nothing, NULL);
            streak = hotcall_count(workers, HOTCALL_HOT) == before ? 0 : streak + 1;
        }
    }
}

void enclaves_flush(void)
{
    struct enclave *in_use = enclave;
    for (enclave = enclaves; enclave < enclaves + MAX_ENCLAVES; enclave++) {
        if (engine_queued(number_of(enclave))) {
            engine_flush(number_of(enclave));
        }
    }
    enclave = in_use;
}

void enclaves_close(void)
{
    enclaves_flush();
    for (sgx_enclave_id_t number = 1; number <= MAX_ENCLAVES; number++) {
        engine_close(number);
    }
}
