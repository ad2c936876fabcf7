/* Records a call's entry and exit. */
#include <errno.h>

#include "preload.h"

static void set_busy(struct thread *self, bool busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    self->busy = busy;
    atomic_signal_fence(memory_order_seq_cst);
}

static const struct edl_call *layout_of(struct thread *self, unsigned flags, int number,
                                        const void *ms)
{
    if (!(flags & CALL_DESCRIBED)) {
        return NULL;
    }
    const struct edl_call *layout =
        edl_find(session_layout(session), flags & CALL_OCALL, (uint32_t)number);
    bool readable = layout && layout->ms_size && memory_readable(self, ms, layout->ms_size, false);
    return readable ? layout : NULL;
}

static bool write_entry(struct thread *self, struct call *call, unsigned flags, int number,
                        void *site)
{
    uint16_t slot = call->is_ocall ? stack_of_function(self, site) : stack_of_caller(self, site);
    uint32_t ms_size = call->layout ? call->layout->ms_size : 0;
    struct enter_record *record =
        slot == NO_SLOT ? NULL : ring_reserve(self, RECORD_ENTER, sizeof *record + ms_size, false);
    if (!record) {
        return false;
    }
    record->head.depth = (uint16_t)(call - self->calls);
    record->enclave = call->enclave;
    record->number = number;
    record->flags = (uint16_t)flags;
    record->stack_slot = slot;
    record->ms_size = ms_size;
    if (ms_size) {
        memcpy(record->ms, call->ms, ms_size);
    }
    record->time = session_now(); /* last, to keep our own work out of the call's duration */
    ring_publish(self, &record->head);
    return true;
}

struct call *call_enter(unsigned flags, uint32_t enclave, int number, const void *ms, void *site)
{
    int saved = errno;
    struct thread *self = thread_self();
    if (!self || self->busy || self->depth == MAX_NESTING) {
        session->lost++;
        errno = saved;
        return NULL;
    }
    set_busy(self, true);
    struct call *outer = self->depth ? &self->calls[self->depth - 1] : NULL;
    struct call *call = &self->calls[self->depth++];
    bool is_ocall = flags & CALL_OCALL;
    *call = (struct call){
        .layout = layout_of(self, flags, number, ms),
        .ms = ms,
        .thread = self,
        .enclave = is_ocall && outer ? outer->enclave : enclave,
        .is_ocall = is_ocall,
    };
    if (outer && outer->recorded) {
        buffers_pending(self, outer, false); /* the program is about to run, and may change them */
    }
    /* Without its parent, a nested call would pass for a root call. */
    call->recorded = (!outer || outer->recorded) && write_entry(self, call, flags, number, site);
    if (!call->recorded) {
        session->lost++;
    } else if (call->layout && call->layout->n_buffers) {
        buffers_before(self, call);
    }
    set_busy(self, false);
    errno = saved;
    return call;
}

static void write_exit(struct thread *self, struct call *call, sgx_status_t status)
{
    uint64_t time = session_now();
    const struct edl_call *layout = status == SGX_SUCCESS ? call->layout : NULL;
    if (layout && layout->n_buffers) {
        buffers_after(self, call);
    }
    uint32_t result_size = layout ? layout->result_size : 0;
    struct exit_record *record =
        ring_reserve(self, RECORD_EXIT, sizeof *record + result_size, true);
    if (!record) {
        session->lost++;
        return;
    }
    record->head.depth = (uint16_t)(call - self->calls);
    record->time = time;
    record->status = status;
    record->incomplete = call->incomplete;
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

void call_exit(struct call *call, sgx_status_t status)
{
    if (!call) {
        return;
    }
    int saved = errno;
    struct thread *self = call->thread;
    set_busy(self, true);
    if (call->recorded) {
        write_exit(self, call, status);
    }
    self->depth = (size_t)(call - self->calls); /* this also drops calls left by longjmp() */
    set_busy(self, false);
    errno = saved;
}
