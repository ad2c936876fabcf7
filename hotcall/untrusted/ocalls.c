/* Hot OCalls: a second worker, outside the enclave, runs the bridges that were chosen. */
#include <stdlib.h>

#include "runtime.h"

struct ocalls {
    struct worker worker; /* first, as its channel's request is, so that both lead back here */
    uint64_t missed;
    bool known; /* to the enclave, which may then use the channel */
    _Atomic uint64_t count;
    hotcall_ocall_bridge *_Atomic bridges[HOTCALL_MAX_OCALLS];
};

static void answer(struct hotcall_request *request, uint64_t header)
{
    struct ocalls *ocalls = (struct ocalls *)request;
    uint32_t id = detail_of(header);
    hotcall_ocall_bridge *bridge = id < HOTCALL_MAX_OCALLS ? ocalls->bridges[id] : NULL;
    sgx_status_t status =
        bridge ? bridge((void *)load(&request->words[0])) : SGX_ERROR_INVALID_FUNCTION;
    ocalls->count++;
    finish(request, status);
}

static uint64_t serve(struct worker *worker)
{
    struct ocalls *ocalls = (struct ocalls *)worker;
    uint64_t before = ocalls->count;
    channel_serve(&worker->channel, worker->patience, answer);
    return ocalls->count - before;
}

static bool is_wanted(struct worker *worker, uint64_t ns)
{
    struct ocalls *ocalls = (struct ocalls *)worker;
    uint64_t before = ocalls->missed;
    ocalls->missed = load(&worker->channel.missed);
    return command_of(channel_peek(&worker->channel)) != HOTCALL_DONE ||
           (ocalls->missed - before) * WORTHWHILE_GAP_NS > ns;
}

static struct ocalls *start(struct hotcall *runtime)
{
    struct ocalls *ocalls = aligned_alloc(_Alignof(struct ocalls), sizeof *ocalls);
    if (!ocalls) {
        return NULL;
    }
    *ocalls = (struct ocalls){.worker = {.serve = serve, .is_wanted = is_wanted}};
    if (!hotcall_worker_start(&ocalls->worker, runtime->dedicated)) {
        free(ocalls);
        return NULL;
    }
    runtime->ocalls = ocalls;
    return ocalls;
}

static sgx_status_t tell(struct hotcall *runtime, uint64_t id, bool hot)
{
    struct ocalls *ocalls = runtime->ocalls;
    uint64_t words[] = {(uintptr_t)&ocalls->worker.channel, id, hot};
    return hotcall_send(runtime, hotcall_header(HOTCALL_OCALLS, 0), words, 3);
}

sgx_status_t hotcall_choose_ocall(struct hotcall *runtime, uint32_t id,
                                  hotcall_ocall_bridge *bridge)
{
    if (id >= HOTCALL_MAX_OCALLS) {
        return SGX_ERROR_INVALID_PARAMETER;
    }
    pthread_mutex_lock(&runtime->choosing);
    struct ocalls *ocalls = runtime->ocalls;
    if (!ocalls && bridge) {
        ocalls = start(runtime);
    }
    sgx_status_t status = bridge ? SGX_ERROR_OUT_OF_MEMORY : SGX_SUCCESS;
    if (ocalls && worker_is(&ocalls->worker, WORKER_STOPPING)) {
        status = SGX_ERROR_INVALID_STATE;
    } else if (ocalls) {
        if (bridge) { /* never cleared: one more call may be on its way */
            ocalls->bridges[id] = bridge;
        }
        status = tell(runtime, id, bridge != NULL);
        ocalls->known |= bridge && status == SGX_SUCCESS;
    }
    pthread_mutex_unlock(&runtime->choosing);
    return status;
}

void hotcall_expect_ocalls(struct hotcall *runtime)
{
    struct ocalls *ocalls = runtime->ocalls;
    if (ocalls) {
        hotcall_worker_wake(&ocalls->worker);
    }
}

uint64_t hotcall_count_ocalls(const struct hotcall *runtime)
{
    const struct ocalls *ocalls = runtime->ocalls;
    return ocalls ? ocalls->count : 0;
}

void hotcall_stop_ocalls(struct hotcall *runtime)
{
    struct ocalls *ocalls = runtime->ocalls;
    if (ocalls) {
        hotcall_worker_stop(&ocalls->worker);
    }
}

void hotcall_free_ocalls(struct hotcall *runtime)
{
    struct ocalls *ocalls = runtime->ocalls;
    if (!ocalls) {
        return;
    }
    hotcall_worker_join(&ocalls->worker);
    sgx_status_t status = ocalls->known ? tell(runtime, HOTCALL_MAX_OCALLS, false) : SGX_SUCCESS;
    /* An enclave that could not be told, for want of a TCS, still looks at the channel. */
    if (status == SGX_SUCCESS || status == SGX_ERROR_INVALID_ENCLAVE_ID) {
        free(ocalls);
    }
}
