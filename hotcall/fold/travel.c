/* Makes a trip's calls: as they are, through the worker, or as one graph. */
#include "prefetch.h"

static void set_stage(struct trip *trip, int64_t stage)
{
    __atomic_store_n(&trip->stage, stage, __ATOMIC_RELEASE);
}

/* Makes whatever a graph has left undone. It stopped in stage `failed`, with `status`. */
static sgx_status_t make_one_by_one(struct fold *fold, struct trip *trip, int64_t failed,
                                    sgx_status_t status)
{
    int64_t stage = 0;
    for (struct queued *queued = trip->queue.first; queued; queued = queued->next, stage++) {
        if (stage > failed && !is_fatal(status)) {
            set_stage(trip, stage);
            status = entry_plain(fold, &queued->call, fold->setup.ecall);
            if (status == SGX_ERROR_OUT_OF_TCS) {
                trip->n_left = trip->queue.n - (size_t)stage;
                return status;
            }
            ((int64_t *)trip->columns.data)[stage] = call_number(&queued->call, FOLD_RESULT);
        }
        queued->was_alone = stage >= failed;
        queued->status = stage < failed ? SGX_SUCCESS : status;
    }
    if (is_fatal(status)) {
        return status;
    }
    set_stage(trip, stage);
    return trip->entry ? entry_plain(fold, &trip->call, trip->entry) : SGX_SUCCESS;
}

/* No graph says how far a single call got, but these show that it never began. */
static sgx_status_t send_alone(struct trip *trip)
{
    set_stage(trip, 0);
    sgx_status_t status = entry_send(trip);
    if (status == SGX_ERROR_INVALID_FUNCTION || status == SGX_ERROR_ECALL_NOT_ALLOWED ||
        status == SGX_ERROR_FEATURE_NOT_SUPPORTED || status == SGX_ERROR_OUT_OF_TCS) {
        set_stage(trip, NOT_STARTED);
    }
    return status;
}

sgx_status_t travel(struct fold *fold, struct trip *trip)
{
    sgx_status_t status;
    if (trip_is_graph(trip)) {
        graph_build(trip);
        status = entry_send(trip);
    } else if (trip->is_hot) {
        status = send_alone(trip);
    } else {
        return make_one_by_one(fold, trip, NOT_STARTED, SGX_SUCCESS);
    }
    int64_t stage = trip_stage(trip), own_stage = (int64_t)trip->queue.n;
    if (stage < own_stage) {
        trip->was_refused =
            stage == NOT_STARTED && status != SGX_ERROR_OUT_OF_TCS && !is_fatal(status);
        return make_one_by_one(fold, trip, stage, status);
    }
    if (trip->entry && (status == SGX_SUCCESS || stage > own_stage)) {
        call_set_result(&trip->call, trip->result);
    }
    return status;
}
