/* The program's side of hot OCalls: a second worker, outside the enclave, runs their bridges. */
#include <stdlib.h>

#include "runtime.h"

struct ocalls {
    /* This must come first. The channel's request lies at the start of the worker, so a pointer to
     * either can be cast to this struct. */
    struct worker worker;
    uint64_t missed; /* the channel's count of missed OCalls, when is_wanted() last looked */
    bool is_known_to_enclave; /* the enclave has the channel's address, and may use it */
    const struct hotcall *runtime;
    _Atomic uint64_t count;
    hotcall_ocall_bridge *_Atomic bridges[HOTCALL_MAX_OCALLS];
};

static void answer(struct hotcall_request *request, uint64_t header)
{
    struct ocalls *ocalls = (struct ocalls *)request;
    uint32_t id = detail_of(header);
    hotcall_ocall_bridge *bridge = id < HOTCALL_MAX_OCALLS ? ocalls->bridges[id] : NULL;
    void *ms = (void *)load(&request->words[0]);
    hotcall_ocall_server *server = ocalls->runtime->ocall_server;
    sgx_status_t status = SGX_ERROR_INVALID_FUNCTION;
    if (bridge) {
        status = server ? server(id, ms, (void *)load(&request->words[1])) : bridge(ms);
    }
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

/* Returns whether an OCall is waiting, or whether in the last `ns` enough OCalls found the channel
 * closed to be worth a core. */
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
    *ocalls =
        (struct ocalls){.worker = {.serve = serve, .is_wanted = is_wanted}, .runtime = runtime};
    if (!hotcall_worker_start(&ocalls->worker, runtime->dedicated)) {
        free(ocalls);
        return NULL;
    }
    runtime->ocalls = ocalls;
    return ocalls;
}

static sgx_status_t tell_enclave(struct hotcall *runtime, uint64_t id, bool hot)
{
    struct ocalls *ocalls = runtime->ocalls;
    enum hotcall_choice on = runtime->ocall_server ? HOTCALL_HOT_BY_MAILBOX : HOTCALL_ALWAYS_HOT;
    uint64_t words[] = {(uintptr_t)&ocalls->worker.channel, id, hot ? on : HOTCALL_NOT_HOT};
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
        /* A bridge is never cleared, since one more call of its OCall may be on its way. */
        if (bridge) {
            ocalls->bridges[id] = bridge;
        }
        status = tell_enclave(runtime, id, bridge != NULL);
        ocalls->is_known_to_enclave |= bridge && status == SGX_SUCCESS;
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
    sgx_status_t status = ocalls->is_known_to_enclave
                              ? tell_enclave(runtime, HOTCALL_MAX_OCALLS, false)
                              : SGX_SUCCESS;
    /* If the enclave could not be told, as for lack of a TCS, it may still use the channel. The
     * memory is then leaked on purpose. */
    if (status == SGX_SUCCESS || status == SGX_ERROR_INVALID_ENCLAVE_ID) {
        free(ocalls);
    }
}
