/* Loads enclaves with the uRTS that the recorded program used, whichever that was. */
#include <stdio.h>

#include "hotcall.h"
#include "player.h"
#include "sgx_urts.h"

enum { MAX_ENCLAVES = 64, WAKE_ATTEMPTS = 20000, STEADY_REQUESTS = 100 };

struct enclave *enclave;
_Atomic uint64_t crossings;

static struct enclave enclaves[MAX_ENCLAVES];

static sgx_status_t enter(sgx_enclave_id_t slot, void *request)
{
    const struct enclave *target = &enclaves[slot];
    crossings++;
    return target->ecall(target->eid, target->entry, ocall_table(), &request);
}

sgx_status_t enclave_ecall(int id, void *ms)
{
    crossings++;
    return enclave->ecall(enclave->eid, id, ocall_table(), ms);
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
    enclave->entry = (int)operands[4];
    enclave->hot = operands[5] == HOTCALL_HOT;
    ocall_table(); /* built before a worker can ask for it */
    if (enclave->entry >= 0) {
        enclave->runtime = hotcall_open(operands[0], enter, (enum hotcall_route)operands[5]);
        if (!enclave->runtime) {
            fail("cannot start the HotCall worker");
        }
    }
}

/* So that a hot variant is measured with its worker running, as it is under load. */
void enclaves_wake_workers(void)
{
    static const struct hotcall_program nothing;
    for (const struct enclave *each = enclaves; each < enclaves + MAX_ENCLAVES; each++) {
        if (!each->hot || !each->runtime) {
            continue;
        }
        /* A worker often wakes on the caller's core, and needs a moment to move to its own. */
        for (int i = 0, streak = 0; i < WAKE_ATTEMPTS && streak < STEADY_REQUESTS; i++) {
            uint64_t before = hotcall_count(each->runtime, HOTCALL_HOT);
            hotcall_submit(each->runtime, &nothing, NULL);
            streak = hotcall_count(each->runtime, HOTCALL_HOT) == before ? 0 : streak + 1;
        }
    }
}

void enclaves_close(void)
{
    for (size_t i = 0; i < MAX_ENCLAVES; i++) {
        hotcall_close(enclaves[i].runtime);
    }
}
