/* Takes an answer that the host gave ahead. It is written to the OCall's struct and buffers outside
 * the enclave, just where the host's own function would have written it. So the proxy checks and
 * copies it as it does any answer. */
#include "../common/answers.h"

#include "trusted.h"

bool hotcall_take_answer(const struct attachment *attachment, unsigned id, uint64_t ms)
{
    struct mailbox *mailbox = attachment->mailbox;
    uint64_t n_taken = load(&mailbox->n_taken);
    if (n_taken >= load(&mailbox->n_answers) ||
        load(&attachment->queue->tail) != load(&mailbox->tail) ||
        load(&attachment->queue->epoch) != load(&mailbox->epoch)) {
        return false;
    }
    struct answer_reader reader = {mailbox, load(&mailbox->next)};
    struct answer_head head = read_answer_head(&reader);
    if (head.id != id || !apply_pieces(&reader, head.n_checks, ms, COMPARE_PIECES, is_readable) ||
        !apply_pieces(&reader, head.n_writes, ms, WRITE_PIECES, is_readable)) {
        return false;
    }
    store(&mailbox->host_errno, head.host_errno);
    store(&mailbox->next, reader.at);
    store(&mailbox->n_taken, n_taken + 1);
    return true;
}
