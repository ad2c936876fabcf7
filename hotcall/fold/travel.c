/* Makes a trip's calls: as they are, through the worker, or as one graph. */
#include "engine.h"

bool is_fatal(sgx_status_t status)
{
    return status == SGX_ERROR_ENCLAVE_LOST || status == SGX_ERROR_ENCLAVE_CRASHED ||
           status == SGX_ERROR_INVALID_ENCLAVE_ID;
}

static void set_stage(struct trip *trip, int64_t stage)
{
    __atomic_store_n(&trip->stage, stage, __ATOMIC_RELEASE);
}

static bool is_first_of_its_kind(const struct queue *queue, const struct queued *queued)
{
    const struct queued *earlier = queue->first;
    while (earlier->call.id != queued->call.id) {
        earlier = earlier->next;
    }
    return earlier == queued;
}

/* A loop over a table with a row for each call, so that the graph's size does not limit them. */
static void build_queue(struct trip *trip, hotcall_list stage)
{
    enum { RESULTS, IDS, ARGUMENTS };
    struct hotcall_graph *graph = &trip->graph;
    size_t n = trip->queue.n, row = 0, width = 0;
    uint64_t *columns = (uint64_t *)trip->columns.data, words[HOTCALL_MAX_ARGUMENTS];
    for (const struct queued *queued = trip->queue.first; queued; queued = queued->next, row++) {
        size_t n_words = call_words(&queued->call, words);
        for (size_t i = 0; i < n_words; i++) {
            columns[(ARGUMENTS + i) * n + row] = words[i];
        }
        columns[IDS * n + row] = (uint64_t)queued->call.id;
        width = n_words > width ? n_words : width;
    }

    hotcall_value zero = hotcall_graph_constant(graph, 0), arguments[HOTCALL_MAX_ARGUMENTS];
    hotcall_list results = hotcall_graph_list(graph, &columns[RESULTS * n], n, 8);
    hotcall_value at = hotcall_graph_for_each(graph, hotcall_graph_constant(graph, n));
    hotcall_value id =
        hotcall_graph_get(graph, hotcall_graph_list(graph, &columns[IDS * n], n, 8), at);
    for (size_t i = 0; i < width; i++) {
        hotcall_list column = hotcall_graph_list(graph, &columns[(ARGUMENTS + i) * n], n, 8);
        arguments[i] = hotcall_graph_get(graph, column, at);
    }
    hotcall_graph_put(graph, stage, zero, at);
    for (const struct queued *queued = trip->queue.first; queued; queued = queued->next) {
        if (is_first_of_its_kind(&trip->queue, queued)) {
            uint32_t kind = (uint32_t)queued->call.id;
            hotcall_graph_if(graph, id, HOTCALL_EQ, hotcall_graph_constant(graph, kind));
            size_t n_words = call_words(&queued->call, words);
            hotcall_value result = hotcall_graph_call(graph, kind, arguments, n_words);
            hotcall_graph_put(graph, results, at, result);
            hotcall_graph_end(graph);
        }
    }
    hotcall_graph_end(graph);
}

static void build(const struct fold *fold, struct trip *trip)
{
    struct hotcall_graph *graph = &trip->graph;
    hotcall_graph_init(graph);
    hotcall_list stage = hotcall_graph_list(graph, &trip->stage, 1, 8);
    hotcall_value zero = hotcall_graph_constant(graph, 0), arguments[HOTCALL_MAX_ARGUMENTS];
    if (trip->queue.n) {
        build_queue(trip, stage);
    }
    hotcall_graph_put(graph, stage, zero, hotcall_graph_constant(graph, trip->queue.n));
    if (!trip->entry) {
        return;
    }
    uint64_t words[HOTCALL_MAX_ARGUMENTS];
    size_t n_words = call_words(&trip->call, words);
    for (size_t i = 0; i < n_words; i++) {
        arguments[i] = hotcall_graph_constant(graph, words[i]);
    }
    hotcall_value result = hotcall_graph_call(graph, (uint32_t)trip->call.id, arguments, n_words);
    hotcall_graph_put(graph, hotcall_graph_list(graph, &trip->result, 1, 8), zero, result);
    if (trip->has_getters) {
        hotcall_graph_put(graph, stage, zero, hotcall_graph_constant(graph, trip->queue.n + 1));
        prefetch_build(fold, trip, result);
    }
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
    trip->has_getters = trip->has_getters && prefetch_prepare(fold, trip);
    if (trip->queue.n || trip->has_getters) {
        build(fold, trip);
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
