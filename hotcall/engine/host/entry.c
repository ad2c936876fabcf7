/* The ways into the enclave: an ordinary ECall, a graph, or a request to the switchless worker. The
 * caller does not hold the engine's lock, so that other threads can go on meanwhile. */
#include <sched.h>

#include "../../common/channel.h"
#include "../ocalls/ocalls.h"

#define TCS_RETURN_NS UINT64_C(200000000)

#pragma weak callfold_trace_detour

sgx_status_t entry_detour(struct detour *detour)
{
    return callfold_trace_detour ? callfold_trace_detour(detour) : detour->make(detour);
}

void entry_note_borrowing(struct engine *engine)
{
    engine->borrowed_until = hotcall_now() + TCS_RETURN_NS;
}

static engine_entry *ordinary_entry(const struct engine *engine)
{
    return __atomic_load_n(&engine->setup.ecall, __ATOMIC_RELAXED);
}

/* The program must not fail for lack of a TCS that a thread of the engine holds. So when no TCS is
 * free, this stops the worker for good and retries until `borrowed_until`. One retry would not do:
 * the uRTS may have bound the TCS to that thread, and then frees it only once the thread is
 * gone. */
sgx_status_t entry_cross(struct engine *engine, int id, void *ms, engine_entry *entry)
{
    if (!entry && !(entry = ordinary_entry(engine))) {
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    for (;;) {
        sgx_status_t status = entry(engine->urts_eid, id, engine->table, ms);
        if (status != SGX_ERROR_OUT_OF_TCS || this_thread.is_timer) {
            return status;
        }
        if (engine->has_hot_ecalls && engine->workers && this_thread.uses_workers &&
            !atomic_exchange(&engine->is_worker_dismissed, true)) {
            /* The first note keeps other threads retrying while the worker stops. The second
             * restarts the time once it has stopped. */
            entry_note_borrowing(engine);
            workers_stop(engine);
            entry_note_borrowing(engine);
        }
        if (hotcall_now() > engine->borrowed_until) {
            return status;
        }
        sched_yield();
    }
}

static struct detour detour_into(const struct engine *engine, enum route route)
{
    return (struct detour){route,
                           false,
                           engine->setup.runtime_ecall,
                           engine->urts_eid,
                           engine->table,
                           .ecall = ordinary_entry(engine)};
}

static sgx_status_t make_ecall(struct detour *detour)
{
    return detour->ecall(detour->eid, detour->id, detour->table, detour->ms);
}

/* Enters the enclave for the runtime's own purposes: to start the worker's polling, or to choose
 * the hot OCalls. A tracer records this as a crossing that is no transition. */
static sgx_status_t enter_for_service(struct engine *engine, void *request)
{
    struct detour detour = detour_into(engine, ROUTE_SERVICE);
    if (!detour.ecall) {
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    }
    detour.ms = &request;
    detour.make = make_ecall;
    /* The thread that starts the workers counts as their user, so any other is taken to be the
     * worker itself. */
    if (!this_thread.uses_workers) {
        this_thread.serving = engine;
        if (engine->has_posts) {
            crashes_prepare_thread();
        }
    }
    sgx_status_t status = entry_detour(&detour);
    this_thread.serving = NULL;
    return status;
}

sgx_status_t entry_for_runtime(sgx_enclave_id_t engine_address, void *request)
{
    struct engine *engine = address_in(engine_address);
    const struct transition *transition = this_thread.transition;
    if (!transition || transition->engine != engine || transition->is_in_ocall) {
        return enter_for_service(engine, request);
    }
    /* If this thread was offering a request to the worker, the runtime has fallen back to an
     * ordinary ECall. A tracer is recording the request already, so the ECall goes through the
     * detour's entry, which it does not record again. */
    struct detour *offered = this_thread.detour;
    if (offered) {
        offered->fell_back = true;
    }
    this_thread.detour = NULL;
    ((struct hotcall_request *)request)->mailbox = (uintptr_t)mailbox_of(transition);
    sgx_status_t status =
        entry_cross(engine, engine->setup.runtime_ecall, &request, offered ? offered->ecall : NULL);
    this_thread.detour = offered;
    return status;
}

struct bridge_request {
    struct hotcall_request request;
    struct engine *engine;
};

static sgx_status_t make_by_bridge(struct detour *detour)
{
    struct bridge_request *own = detour->context;
    struct hotcall_request *request = &own->request;
    sgx_status_t status =
        entry_cross(own->engine, own->engine->setup.runtime_ecall, &request, detour->ecall);
    return status == SGX_SUCCESS ? (sgx_status_t)detail_of(request->header) : status;
}

/* A tracer is told of the program's own ECall, and not of the runtime's that carries it. */
sgx_status_t entry_call_with_mailbox(struct engine *engine, struct call *call)
{
    struct bridge_request own;
    own.engine = engine;
    own.request.header = hotcall_header(HOTCALL_BRIDGE, (uint32_t)call->id);
    own.request.words[0] = (uintptr_t)call->ms;
    own.request.words[1] = 0;
    own.request.mailbox = (uintptr_t)mailbox_of(this_thread.transition);
    struct detour detour = detour_into(engine, ROUTE_ORDINARY);
    detour.id = call->id;
    detour.ms = call->ms;
    detour.make = make_by_bridge;
    detour.context = &own;
    sgx_status_t status = entry_detour(&detour);
    if (command_of(own.request.header) != HOTCALL_DONE || own.request.words[1]) {
        return status;
    }
    lock(&engine->lock);
    call->ecall->takes_mailbox = false;
    unlock(&engine->lock);
    return entry_cross(engine, call->id, call->ms, call->entry);
}

struct hot_request {
    struct hotcall *workers;
    const struct hotcall_program *wire;
    struct call *call;
};

static sgx_status_t make_hot(struct detour *detour)
{
    const struct hot_request *request = detour->context;
    struct call *call = request->call;
    this_thread.detour = detour;
    sgx_status_t status;
    if (call) {
        uint64_t result;
        status = hotcall_call(request->workers, (uint32_t)call->id, call->words + 1,
                              call->ecall->n_words - 1, &result);
        if (status == SGX_SUCCESS) {
            /* A tracer reads the result as soon as this function returns. */
            call_set_result(call, result);
        }
    } else {
        status = hotcall_submit(request->workers, request->wire, NULL);
    }
    this_thread.detour = NULL;
    return status;
}

static sgx_status_t offer_to_worker(const struct engine *engine, struct hot_request request)
{
    struct detour detour = detour_into(engine, ROUTE_HOT);
    hotcall_set_worker_mailbox(request.workers, mailbox_of(this_thread.transition));
    detour.make = make_hot;
    detour.context = &request;
    if (request.call) {
        detour.id = request.call->id;
        detour.ms = request.call->ms;
    }
    return entry_detour(&detour);
}

sgx_status_t entry_submit(struct engine *engine, const struct hotcall_program *wire, bool is_hot)
{
    return is_hot ? offer_to_worker(engine, (struct hot_request){engine->workers, wire, NULL})
                  : hotcall_submit(engine->runtime, wire, NULL);
}

sgx_status_t entry_call_hot(struct engine *engine, struct call *call)
{
    sgx_status_t status =
        offer_to_worker(engine, (struct hot_request){engine->workers, NULL, call});
    /* These statuses mean that the enclave's runtime did not begin the call and never will, so it
     * is safe to make the call again as an ordinary one. */
    if (status == SGX_ERROR_INVALID_FUNCTION || status == SGX_ERROR_ECALL_NOT_ALLOWED ||
        status == SGX_ERROR_FEATURE_NOT_SUPPORTED) {
        lock(&engine->lock);
        call->ecall->fits_runtime = false;
        unlock(&engine->lock);
        return entry_cross(engine, call->id, call->ms, call->entry);
    }
    return status;
}
