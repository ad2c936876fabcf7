/* The deferred calls, which ride in ahead of the next call from any thread, or at a deadline. */
#include <inttypes.h>
#include <stdio.h>

#include "trip.h"

void *hotcall_copy(struct queue *queue, const void *bytes, size_t size)
{
    struct copy *copy = hotcall_gate_allocate(NULL, sizeof *copy + size);
    copy->next = queue->copies;
    queue->copies = copy;
    return memcpy(copy->bytes, bytes, size);
}

bool hotcall_queue_add(struct hotcall_rules *rules, const struct ecall *ecall,
                       const uint64_t *words)
{
    /* A call that is made inside an OCall cannot take the queue along, and would overtake it. */
    bool may_be_overtaken = rules->gate->may_nest && rules->n_flights;
    if (rules->queue.calls.n >= rules->capacity * rules->queued_words || !rules->eid ||
        may_be_overtaken || (rules->deadline_us && !hotcall_timer_start(rules))) {
        return false;
    }
    uint64_t *queued = hotcall_words_add(&rules->queue.calls, rules->queued_words);
    *queued++ = ecall->id;
    queued[0] = ecall->deferred_result;
    for (unsigned word = 1; word < ecall->n_words; word++) {
        queued[word] = words[word];
        if (ecall->pointer_mask >> word & 1 && words[word]) {
            queued[word] = (uintptr_t)hotcall_copy(&rules->queue, address_in(words[word]),
                                                   buffer_size(ecall, words, word));
        }
    }
    hotcall_answers_outdate(ecall, queued, true);
    return true;
}

/* For answers that arrived from before these calls were queued. */
void hotcall_queue_outdate(struct hotcall_rules *rules)
{
    const struct words *calls = &rules->queue.calls;
    for (size_t at = 0; at < calls->n; at += rules->queued_words) {
        hotcall_answers_outdate(&rules->ecalls[calls->at[at]], &calls->at[at + 1], true);
    }
}

/* The carrier's own call may block, so this waits only until its queued calls are done. */
void hotcall_queue_await(struct hotcall_rules *rules)
{
    for (unsigned times = 0; rules->carrier && !READ_ONCE(rules->carrier->state[DRAINED]);) {
        unlock(&rules->lock);
        hotcall_pause(&times);
        lock(&rules->lock);
    }
}

void hotcall_queue_flush(struct hotcall_rules *rules)
{
    hotcall_queue_await(rules);
    if (rules->queue.calls.n) {
        sgx_status_t status;
        struct hotcall_trip *trip = hotcall_trip_take(rules, false);
        hotcall_trip_run(trip, &status);
        hotcall_trip_give_back(trip);
    }
}

void hotcall_queue_check(struct hotcall_rules *rules, const struct ecall *ecall,
                         sgx_status_t status, uint64_t result)
{
    if (status == SGX_SUCCESS && (!ecall->is_checked || result == ecall->deferred_result)) {
        return;
    }
    fprintf(stderr,
            "hotcall: deferred ECall %u gave status %#x and result %" PRId64
            ", after the program was told %" PRId64 "; no more calls are deferred\n",
            ecall->id, (unsigned)status, (int64_t)result, (int64_t)ecall->deferred_result);
    rules->capacity = 0;
    hotcall_answers_clear(rules);
}
