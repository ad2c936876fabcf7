/* Takes each ECall, and picks what happens to it. */
#include "slots.h"
#include "trip.h"

__thread struct hotcall_thread hotcall_thread;
__thread volatile bool hotcall_is_locking;

void hotcall_depart(struct hotcall_rules *rules, struct hotcall_flight *flight, bool writes)
{
    rules->clock += writes;
    *flight = (struct hotcall_flight){rules->clock, true, writes, !rules->n_writers,
                                      hotcall_thread.is_inside};
    rules->n_writers += writes;
    WRITE_ONCE(rules->n_flights, rules->n_flights + 1);
    hotcall_thread.is_inside = true;
}

bool hotcall_land(struct hotcall_rules *rules, const struct hotcall_flight *flight)
{
    bool was_alone = flight->is_alone && flight->clock == rules->clock;
    rules->clock += flight->writes;
    rules->n_writers -= flight->writes;
    WRITE_ONCE(rules->n_flights, rules->n_flights - 1);
    hotcall_thread.is_inside = flight->is_nested;
    return was_alone && !flight->is_nested;
}

static bool answer(struct hotcall_rules *rules, struct ecall *ecall, struct hotcall_visit *visit)
{
    if (!ecall->answers.n || rules->n_blind || !hotcall_answers_find(ecall, visit->words)) {
        return false;
    }
    give(visit, ecall, visit->words[0]);
    return true;
}

/* False if the graph ended before it reached the call. */
static bool ride(struct hotcall_rules *rules, struct ecall *ecall, struct hotcall_visit *visit)
{
    hotcall_answers_outdate(ecall, visit->words, false);
    struct hotcall_trip *trip = hotcall_trip_take(rules, false);
    hotcall_trip_add_own(trip, ecall, visit->words);
    struct record record = hotcall_trip_run(trip, &visit->status);
    bool was_made = record.ecall && record.kind == OWN;
    for (size_t at = 0; !was_made && trip_read(trip, &at, &record);) {
        if (record.kind == OWN) {
            give(visit, ecall, record.words[0]);
            was_made = true;
        }
    }
    hotcall_trip_give_back(trip);
    return was_made;
}

static bool take(struct hotcall_rules *rules, struct ecall *ecall, struct hotcall_visit *visit)
{
    bool is_clear = !is_opaque(ecall, visit->words);
    if (is_clear && answer(rules, ecall, visit)) {
        return true;
    }
    bool may_wait = is_clear && ecall->is_deferred;
    struct rider rider = {ecall, visit->words, false};
    bool has_asked = hotcall_asking_wake(rules, may_wait ? &rider : NULL) ||
                     (is_clear && ecall->answers.capacity && hotcall_asking_resume(rules, visit));
    if (has_asked && is_clear && !may_wait && answer(rules, ecall, visit)) {
        return true;
    }
    if (may_wait && (rider.is_queued || hotcall_queue_add(rules, ecall, visit->words))) {
        give(visit, ecall, ecall->deferred_result);
        return true;
    }
    hotcall_queue_await(rules);
    if (ecall->fits && (rules->queue.calls.n || ecall->after)) {
        return ride(rules, ecall, visit);
    }
    hotcall_queue_flush(rules);
    return false;
}

static __attribute__((noinline)) bool arrive(struct hotcall_visit *visit, struct hotcall_gate *gate,
                                             sgx_enclave_id_t eid, unsigned id, uint64_t *words)
{
    visit->gate = gate;
    visit->id = id;
    visit->words = words;
    visit->flight.is_tracked = false;
    struct hotcall_rules *rules = READ_ONCE(gate->rules);
    if (!(rules && eid && rules->eid == eid) && !(rules = hotcall_gate_open(gate, eid))) {
        return false;
    }
    struct ecall *ecall = &rules->ecalls[id];
    if (ecall->latest) {
        WRITE_ONCE(*ecall->latest, words[ecall->watched]);
    }
    if (hotcall_thread.is_ahead && !hotcall_thread.is_inside &&
        hotcall_making_answer(rules, visit)) {
        return true;
    }
    if (ecall->answers.most_unlocked && !hotcall_thread.is_inside &&
        recall(rules, ecall, words, ecall->n_words - 1, &rules->n_blind)) {
        give(visit, ecall, words[0]);
        return true;
    }
    if (hotcall_is_locking) {
        hotcall_gate_abort("a signal handler made it in the middle of another", id);
    }
    lock(&rules->lock);
    bool is_done = !hotcall_thread.is_inside && take(rules, ecall, visit);
    if (!is_done) {
        hotcall_answers_outdate(ecall, visit->words, false);
        hotcall_depart(rules, &visit->flight, ecall->writes);
    }
    unlock(&rules->lock);
    if (is_done) {
        return true;
    }
    if (!visit->result && ecall->result_code & HOTCALL_SIZE) {
        visit->spare_result = 0;
        visit->result = &visit->spare_result;
    }
    if (rules->hot == rules->ordinary || !ecall->fits || !(ecall->is_hot || rules->all_hot) ||
        visit->flight.is_nested) {
        return false;
    }
    sgx_status_t status = hotcall_call(rules->hot, id, words + 1, ecall->n_words - 1, words);
    if (status == SGX_SUCCESS) {
        give(visit, ecall, words[0]);
    }
    visit->status = hotcall_leave(visit, status);
    return true;
}

/* While no thread is in the enclave or ahead of its code, this one need not look at its own state.
 */
bool hotcall_arrive(struct hotcall_visit *visit, struct hotcall_gate *gate, sgx_enclave_id_t eid,
                    unsigned id, uint64_t *words, void *result)
{
    visit->result = result;
    const struct hotcall_rules *rules = READ_ONCE(gate->rules);
    if (rules && rules->eid == eid && !hotcall_n_ahead) {
        const struct ecall *ecall = &rules->ecalls[id];
        if ((ecall->n_words == 2 && recall(rules, ecall, words, 1, &rules->n_flights)) ||
            (ecall->n_words == 3 && recall(rules, ecall, words, 2, &rules->n_flights))) {
            give(visit, ecall, words[0]);
            return true;
        }
    }
    return arrive(visit, gate, eid, id, words);
}

sgx_status_t hotcall_leave(struct hotcall_visit *visit, sgx_status_t status)
{
    if (!visit->flight.is_tracked) {
        return status;
    }
    struct hotcall_rules *rules = visit->gate->rules;
    struct ecall *ecall = &rules->ecalls[visit->id];
    lock(&rules->lock);
    bool may_keep = hotcall_land(rules, &visit->flight);
    if (status == SGX_SUCCESS) {
        visit->words[0] = visit->result ? hotcall_widen_(visit->result, ecall->result_code) : 0;
        hotcall_answers_outdate(ecall, visit->words, true);
        may_keep &=
            !ecall->pointer_mask ||
            !hotcall_buffers_overlap(ecall, visit->words, ecall->pointer_mask,
                                     (uintptr_t)visit->result, ecall->result_code & HOTCALL_SIZE);
        if (learn(ecall, visit->words, NULL, may_keep)) {
            hotcall_queue_outdate(rules);
        }
    } else {
        hotcall_answers_clear(rules);
    }
    unlock(&rules->lock);
    return status;
}
