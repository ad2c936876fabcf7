/* Counts the page faults and preemptions of each ECall, from the kernel's totals for its thread.
 * Counting pauses while a nested call or the tracer runs, since that time is not the ECall's
 * own. */
#include <sys/resource.h>

#include "detour.h"
#include "preload.h"

static bool read_totals(struct exit_causes *totals)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage)) {
        return false;
    }
    totals->page_faults = (uint32_t)(usage.ru_minflt + usage.ru_majflt);
    totals->preemptions = (uint32_t)usage.ru_nivcsw;
    return true;
}

void exits_begin(struct call *call, unsigned flags)
{
    /* The thread that makes a switchless or hot call waits outside the enclave. */
    unsigned route = flags / CALL_ROUTE;
    call->exits.is_wanted = !call->is_ocall && route != ROUTE_INTEL && route != ROUTE_HOT;
    exits_resume(call);
}

void exits_resume(struct call *call)
{
    struct exit_count *count = &call->exits;
    if (count->is_wanted && call->recorded && !count->is_running) {
        count->is_running = read_totals(&count->resumed_at);
    }
}

void exits_pause(struct call *call)
{
    struct exit_count *count = &call->exits;
    struct exit_causes now;
    if (count->is_running && call->recorded && read_totals(&now)) {
        count->sum.page_faults += now.page_faults - count->resumed_at.page_faults;
        count->sum.preemptions += now.preemptions - count->resumed_at.preemptions;
    }
    count->is_running = false;
}

void exits_end(struct thread *self, struct call *call)
{
    exits_pause(call);
    if (call->exits.sum.page_faults || call->exits.sum.preemptions) {
        struct causes_record *record = ring_reserve(self, RECORD_CAUSES, sizeof *record, true);
        if (record) {
            record->head.depth = call->level;
            record->causes = call->exits.sum;
            ring_publish(self, &record->head);
        }
    }
}
