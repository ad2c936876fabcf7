/* Records a call's entry and exit. */
#include "preload.h"

enum { TIMED_EVERY = 1024, NOTABLE_DELAY_NS = 2000 };

/* Pops the calls that an exception or a longjmp() has left, which are those whose hook's frame is
 * no longer above the new call's. The collector shows them as unfinished. */
static void drop_abandoned(struct thread *self, const struct request *request, bool is_root)
{
    if (is_root) {
        self->depth = 0;
    }
    while (self->depth && memory_on_stack(self, request, 1) &&
           (uintptr_t)self->calls[self->depth - 1].frame - self->stack_bottom <=
               (uintptr_t)request - self->stack_bottom) {
        self->depth--;
    }
}

static bool is_skipped(const struct thread *self, const struct call *call, int number)
{
    uint32_t id = (uint32_t)number, pairing = call->binding->pairing;
    return pairing < MAX_PAIRINGS && id < MAX_FILTERED_ID &&
           self->session->pairings[pairing].skipped[call->is_ocall][id / 8] >> id % 8 & 1;
}

static void find_layout(struct thread *self, struct call *call, int number)
{
    const struct edl_layout *interface = call->binding->layout;
    const struct edl_call *layout =
        interface ? edl_find(interface, call->is_ocall, (uint32_t)number) : NULL;
    if (layout && layout->ms_size && memory_readable(self, call->ms, layout->ms_size, false)) {
        call->layout = layout;
        call->fields = edl_fields(interface, layout);
    }
}

/* Writes the entry record. Returns the call's start time, or 0 if the ring was full. */
static uint64_t write_entry(struct thread *self, struct call *call, const struct request *request,
                            uint16_t stack_slot)
{
    uint32_t ms_size = call->layout ? call->layout->ms_size : 0;
    struct enter_record *record = ring_reserve(self, RECORD_ENTER, sizeof *record + ms_size, false);
    if (!record) {
        return 0;
    }
    record->head.depth = call->level;
    record->enclave = call->binding->enclave;
    record->number = request->number;
    record->flags = (uint16_t)request->flags;
    record->stack_slot = stack_slot;
    record->pairing = call->binding->pairing;
    record->ms_size = (uint16_t)ms_size;
    if (ms_size) {
        memcpy(record->ms, call->ms, ms_size);
    }
    uint64_t time = session_now(); /* read last, to keep our work out of the call's duration */
    record->time = time;
    record->delay = self->delay_after + (self->delayed_since ? time - self->delayed_since : 0);
    self->delay_after = 0;
    ring_publish(self, &record->head);
    atomic_store_explicit(&self->ring->n_calls, ++self->n_written, memory_order_release);
    return time;
}

static struct call *push(struct thread *self, const struct request *request, bool is_root)
{
    bool is_ocall = request->flags & CALL_OCALL;
    drop_abandoned(self, request, is_root);
    struct call *outer = self->depth ? &self->calls[self->depth - 1] : NULL;
    const struct binding *binding =
        is_ocall && outer ? outer->binding : binding_for(self, request->eid, request->table);
    if (!binding || self->depth == MAX_NESTING) {
        return NULL;
    }
    if (outer && outer->recorded) {
        /* The program is about to run again, and may change the outer call's input buffers. */
        buffers_pending(self, outer, false);
    }
    struct call *call = &self->calls[self->depth++];
    *call = (struct call){
        .thread = self,
        .frame = request,
        .binding = binding,
        .ms = request->ms,
        .level = outer ? outer->level + outer->recorded : 0,
        /* A dropped call's children are dropped too, since they would pass for root calls. */
        .dropped = outer && outer->dropped,
        .is_ocall = is_ocall,
    };
    return call;
}

static struct call *enter(struct thread *self, const struct request *request)
{
    /* Now and then the tracer times itself, so that a report can take its cost out. */
    bool timed = self->n_calls < COST_SAMPLES || self->n_calls % TIMED_EVERY == 0;
    uint64_t began = timed ? session_now() : 0;
    self->n_calls++;
    self->delayed_since = 0;
    if (self->session->counts_exits && self->depth) {
        exits_pause(&self->calls[self->depth - 1]);
    }

    bool is_ocall = request->flags & CALL_OCALL;
    struct taken_stack stack = {.slot = NO_SLOT};
    if (!is_ocall) {
        stack = stack_of_caller(self, &request->site);
    }
    struct call *call = push(self, request, stack.is_root);
    if (call && self->session->samples_pages) {
        working_set_begin(self, call->binding);
    }
    if (call && is_skipped(self, call, request->number)) {
        return call;
    }
    if (call && is_ocall) {
        stack = stack_of_ocall(self, call, request); /* the call's binding says what may be read */
    }
    uint64_t start = 0;
    if (call && !call->dropped && stack.slot != NO_SLOT && !self->session->full) {
        find_layout(self, call, request->number);
        start = write_entry(self, call, request, stack.slot);
    }
    if (call) {
        call->recorded = start;
        call->dropped = !start;
    }
    if (!start) {
        self->session->lost++;
        return call;
    }
    if (call->layout && call->layout->n_buffers) {
        buffers_before(self, call);
    }
    if (self->session->counts_exits) {
        exits_begin(call, request->flags);
    }
    if (timed && stack.was_known) {
        call->cost_before = (uint32_t)(start - began);
        call->cost_inside = (uint32_t)(session_now() - start);
    }
    return call;
}

struct call *call_enter(const struct request *request)
{
    int saved = errno;
    struct mark mark;
    struct thread *self = thread_enter(&mark);
    struct call *call = NULL;
    if (self) {
        call = enter(self, request);
        thread_set_busy(self, NULL);
    } else {
        thread_count_loss();
    }
    errno = saved;
    return call;
}

/* Stores a sample of the tracer's cost. The three timed spans hold one reading of the clock each,
 * whereas an untimed call makes only two, so the time of one reading is subtracted. */
static void note_cost(struct session *session, const struct call *call, uint64_t end)
{
    uint64_t done = session_now(), reading = session_now() - done;
    uint64_t total = call->cost_before + call->cost_inside + (done - end);
    struct cost *cost = &session->costs[session->n_costs++ % COST_SAMPLES];
    cost->inside = call->cost_inside;
    cost->total = (uint32_t)(total > reading ? total - reading : total);
}

static void write_exit(struct thread *self, struct call *call, sgx_status_t status, uint64_t time)
{
    if (self->session->counts_exits) {
        exits_end(self, call);
    }
    const struct edl_call *layout = status == SGX_SUCCESS ? call->layout : NULL;
    self->delay_after = 0;
    if (layout && layout->n_buffers) {
        buffers_after(self, call);
        uint64_t spent = session_now() - time;
        self->delay_after = spent > NOTABLE_DELAY_NS ? spent : 0;
    }
    uint32_t result_size = layout ? layout->result_size : 0;
    struct exit_record *record =
        ring_reserve(self, RECORD_EXIT, sizeof *record + result_size, true);
    if (!record) {
        self->session->incomplete++;
        return;
    }
    record->head.depth = call->level;
    record->time = time;
    record->status = status;
    record->incomplete = call->incomplete;
    record->fell_back = call->fell_back;
    record->result_size = result_size;
    record->error_number = 0;
    if (result_size) {
        memcpy(record->result, call->ms, result_size);
    }
    if (layout && layout->errno_offset != EDL_NO_ERRNO) {
        memcpy(&record->error_number, (const char *)call->ms + layout->errno_offset, sizeof(int));
    }
    ring_publish(self, &record->head);
}

void call_exit(struct call *call, const struct request *request, sgx_status_t status)
{
    if (!call) {
        return;
    }
    int saved = errno;
    struct thread *self = call->thread;
    size_t depth = (size_t)(call - self->calls);
    /* A call that was given up as abandoned can still return, from a coroutine. */
    if (depth < self->depth && call->frame == request && self->is_in_own_process) {
        struct mark mark;
        thread_set_busy(self, &mark);
        uint64_t time = call->recorded ? session_now() : 0;
        if (call->recorded) {
            write_exit(self, call, status, time);
        }
        if (self->session->counts_exits && depth) {
            exits_resume(&self->calls[depth - 1]);
        }
        if (call->recorded && call->cost_inside) {
            note_cost(self->session, call, time);
        }
        self->depth = depth;
        thread_set_busy(self, NULL);
        if (self->orphaned && !depth) {
            thread_free(self);
        }
    }
    errno = saved;
}
