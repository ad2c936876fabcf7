/* The operations of a tape. */
#include "player.h"

__thread bool is_playing;

/* The buffer may be smaller than it was in the recording. */
static void give_buffer(const uint64_t a[6], const struct edl_call *ocall, const void *ms)
{
    const struct edl_field *fields = edl_fields(enclave->layout, ocall), *field = &fields[a[0]];
    uint64_t size = edl_buffer_size(fields, field, ms);
    if (size) {
        memcpy(edl_pointer(field, ms), (const void *)a[1], size < a[2] ? size : a[2]);
    }
}

static void make_call(const struct op *op)
{
    const uint64_t *a = op->a;
    struct report *report = (struct report *)a[op->code == OP_ECALL ? 2 : 1];
    uint64_t start = tape->mode & MODE_TIME_CALLS ? meter_now() : 0;
    report->status = op->code == OP_ECALL ? enclave_ecall((int)a[0], (void *)a[1])
                                          : enclave_graph((const struct hotcall_program *)a[0]);
    if (start) {
        report->nanoseconds = meter_now() - start;
    }
}

void run(struct op *op, const struct edl_call *ocall, void *ms)
{
    bool was_playing = is_playing;
    for (is_playing = true; op->code != OP_RETURN; op++) {
        const uint64_t *a = op->a;
        switch (op->code) {
        case OP_CREATE:
            enclave_create(a);
            break;
        case OP_USE:
            enclave_use(a[0]);
            break;
        case OP_IGNORE:
            enclave->ignored[a[0] % MAX_OCALLS] = true;
            break;
        case OP_START:
            enclaves_flush();
            if (a[0]) {
                enclaves_wake_workers();
            }
            meter_start();
            break;
        case OP_PAUSE:
            meter_pause();
            break;
        case OP_STOP:
            enclaves_flush();
            meter_stop();
            break;
        case OP_MOVE:
            memcpy((void *)a[0], (const void *)a[1], a[2]);
            break;
        case OP_INVALIDATE:
            fold_invalidate(enclave->fold, (int)a[0], (void *)a[1]);
            break;
        case OP_EXPECT:
            ocalls_expect(op);
            break;
        case OP_GIVE:
            if (ms) {
                memcpy((char *)ms + a[0], (const void *)a[1], a[2]);
            }
            break;
        case OP_GIVE_BUFFER:
            if (ms) {
                give_buffer(a, ocall, ms);
            }
            break;
        default:
            make_call(op);
        }
    }
    is_playing = was_playing;
}
