/* The ways into the enclave. Nothing here needs the lock. */
#include <sched.h>

#include "engine.h"

#define RETURN_NS UINT64_C(200000000)

#pragma weak callfold_trace_detour

sgx_status_t entry_detour(struct detour *detour)
{
    return callfold_trace_detour ? callfold_trace_detour(detour) : detour->make(detour);
}

void entry_borrowed(struct fold *fold)
{
    fold->borrowed_until = timer_now() + RETURN_NS;
}

/* The program must not go short of a TCS because one of our threads has it. The uRTS may have bound
 * it to that thread, and then takes it back only once the thread is gone. */
sgx_status_t entry_plain(struct fold *fold, const struct call *call, fold_entry *entry)
{
    for (;;) {
        sgx_status_t status = entry(fold->setup.eid, call->id, fold->setup.table, call->ms);
        if (status != SGX_ERROR_OUT_OF_TCS) {
            return status;
        }
        if (fold->runtimes[HOTCALL_HOT] && !atomic_exchange(&fold->is_worker_dismissed, true)) {
            entry_borrowed(fold);
            hotcall_stop(fold->runtimes[HOTCALL_HOT]);
            entry_borrowed(fold);
        }
        if (timer_now() > fold->borrowed_until) {
            return status;
        }
        sched_yield();
    }
}

static sgx_status_t make_ecall(struct detour *detour)
{
    return detour->ecall(detour->eid, detour->id, detour->table, detour->ms);
}

static struct detour detour_into(const struct fold *fold, enum route route)
{
    const struct fold_setup *setup = &fold->setup;
    return (struct detour){route,      false,        setup->runtime_ecall,
                           setup->eid, setup->table, .ecall = setup->ecall};
}

sgx_status_t entry_for_runtime(sgx_enclave_id_t fold, void *request)
{
    struct detour detour = detour_into((const struct fold *)(uintptr_t)fold, ROUTE_SERVICE);
    struct presence outer = presence;
    detour.ms = &request;
    detour.make = make_ecall;
    if (outer.detour) {
        outer.detour->fell_back = true;
        detour.ecall = outer.detour->ecall;
    }
    presence.detour = NULL;
    presence.has_entered = true;
    sgx_status_t status = outer.trip ? make_ecall(&detour) : entry_detour(&detour);
    presence = outer;
    return status;
}

static sgx_status_t send(struct hotcall *runtime, struct trip *trip)
{
    if (trip_is_graph(trip)) {
        return hotcall_run(runtime, &trip->graph, NULL);
    }
    uint64_t words[HOTCALL_MAX_ARGUMENTS];
    size_t n = call_words(&trip->call, words);
    sgx_status_t status = hotcall_call(runtime, (uint32_t)trip->call.id, words, n, &trip->result);
    if (status == SGX_SUCCESS) {
        call_set_result(&trip->call, trip->result); /* while a tracer is still looking */
    }
    return status;
}

static sgx_status_t make_hot(struct detour *detour)
{
    struct trip *trip = detour->context;
    presence.detour = detour;
    sgx_status_t status = send(trip->fold->runtimes[HOTCALL_HOT], trip);
    presence.detour = NULL;
    return status;
}

sgx_status_t entry_send(struct trip *trip)
{
    if (!trip->is_hot) {
        return send(trip->fold->runtimes[HOTCALL_ORDINARY], trip);
    }
    struct detour detour = detour_into(trip->fold, ROUTE_HOT);
    detour.make = make_hot;
    detour.context = trip;
    if (!trip_is_graph(trip)) {
        detour.id = trip->call.id;
        detour.ms = trip->call.ms;
    }
    return entry_detour(&detour);
}
