/* The interpreter for the operations of a memory image, which player.h lists. */
#include "player.h"

__thread bool is_playing;

/* Copies recorded bytes into a buffer of an OCall. The buffer may be smaller than it was in the
 * recording, so the copy is cut to fit. */
static void give_buffer(const uint64_t operands[6], const struct edl_call *ocall, const void *ms)
{
    const struct edl_field *fields = edl_fields(enclave->layout, ocall),
                           *field = &fields[operands[0]];
    uint64_t size = edl_buffer_size(fields, field, ms);
    if (size) {
        memcpy(edl_pointer(field, ms), (const void *)operands[1],
               size < operands[2] ? size : operands[2]);
    }
}

static void make_call(const uint64_t operands[6])
{
    struct report *report = (struct report *)operands[2];
    uint64_t start = image->mode & MODE_TIME_CALLS ? meter_now() : 0;
    report->status = enclave_ecall((int)operands[0], (void *)operands[1]);
    if (start) {
        report->nanoseconds = meter_now() - start;
    }
}

void run_ops(struct op *op, const struct edl_call *ocall, void *ms)
{
    bool was_playing = is_playing;
    for (is_playing = true; op->code != OP_RETURN; op++) {
        const uint64_t *operands = op->operands;
        switch (op->code) {
        case OP_CREATE:
            enclave_create(operands);
            break;
        case OP_USE:
            enclave_use(operands[0]);
            break;
        case OP_IGNORE:
            enclave->ignored[operands[0] % MAX_OCALLS] = true;
            break;
        case OP_START:
            enclaves_flush();
            if (operands[0]) {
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
            memcpy((void *)operands[0], (const void *)operands[1], operands[2]);
            break;
        case OP_BEGIN_AHEAD:
            graph_begin(operands);
            break;
        case OP_END_AHEAD:
            graph_end();
            break;
        case OP_EXPECT:
            ocalls_expect(op);
            break;
        case OP_GIVE:
            if (ms) {
                memcpy((char *)ms + operands[0], (const void *)operands[1], operands[2]);
            }
            break;
        case OP_GIVE_BUFFER:
            if (ms) {
                give_buffer(operands, ocall, ms);
            }
            break;
        default: /* OP_ECALL */
            make_call(operands);
        }
    }
    is_playing = was_playing;
}
