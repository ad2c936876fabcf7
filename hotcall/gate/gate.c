/* The gate: the engine's front end for a patched program, whose rules are compiled into it as C.
 * hotcall_hook.h and hotcall_gate.h describe these functions. */
#include <stdlib.h>
#include <string.h>

#include "../engine/engine.h"
#include "hotcall_gate.h"
#include "hotcall_hook.h"

/* This function exists only under `callfold run`, whose preloaded library defines it. */
#pragma weak callfold_run_audit

static enum engine_routing routing(void)
{
    const char *route = getenv("HOTCALL_ROUTE");
    if (!route) {
        return ROUTE_BY_RULES;
    }
    if (!strcmp(route, "dedicated")) {
        return ROUTE_ALL_DEDICATED;
    }
    return !strcmp(route, "hot") ? ROUTE_ALL_HOT : ROUTE_ALL_ORDINARY;
}

/* Sets the engine up at an enclave's first ECall, from the gate of the module that made the call.
 * Returns false, which leaves the enclave unfolded, if that module has no rules. */
static bool prepare(const struct engine_request *request, struct enclave_file file,
                    struct engine_setup *setup)
{
    /* No check of the enclave's file is needed: only the patched EDL's proxies call the gate. */
    (void)file;
    const struct hotcall_gate *const *of_module = request->context;
    if (!of_module) {
        return false;
    }
    const struct hotcall_gate *gate = *of_module;
    const char *deadline = getenv("HOTCALL_DEADLINE_US");
    *setup = (struct engine_setup){
        .describe = gate->describe,
        .interface = gate->interface,
        .n_ecalls = gate->n_ecalls,
        .runtime_ecall = gate->runtime_ecall,
        .ecall = gate->ecall,
        .routing = routing(),
        .deadline_us = deadline ? strtoll(deadline, NULL, 10) : -1,
        .audit = callfold_run_audit ? callfold_run_audit(request->eid) : (struct audit){0},
    };
    return true;
}

sgx_status_t hotcall_gate_ecall(sgx_enclave_id_t eid, int id, const void *table, void *ms,
                                hotcall_entry *entry, const struct hotcall_gate *const *gate)
{
    return engine_ecall(&(struct engine_request){eid, id, table, ms, entry, prepare, gate});
}

sgx_status_t hotcall_gate_created(sgx_status_t status, const sgx_enclave_id_t *eid)
{
    if (status == SGX_SUCCESS) {
        engine_announce(*eid, (struct enclave_file){0});
    }
    return status;
}

void hotcall_gate_close(sgx_enclave_id_t eid)
{
    engine_close(eid);
}

void hotcall_gate_flush(const struct hotcall_gate *gate)
{
    engine_flush(gate->interface);
}

struct hotcall *hotcall_gate_workers(sgx_enclave_id_t eid)
{
    return engine_workers(eid);
}

void hotcall_gate_unload(const struct hotcall_gate *gate)
{
    engine_retire(gate->interface);
}
