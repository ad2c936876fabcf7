/* Runs a trip, and acts on its log. */
#include <sched.h>

#include "trip.h"

struct hotcall_trip *hotcall_trip_take(struct hotcall_rules *rules, bool has_rider)
{
    struct hotcall_trip *trip = rules->spare;
    if (trip) {
        rules->spare = trip->next;
    } else {
        trip = hotcall_gate_allocate(NULL, sizeof *trip);
        trip->rules = rules;
    }
    trip->has_rider = has_rider;
    if (rules->queue.calls.n) {
        struct queue empty = trip->queue;
        trip->queue = rules->queue;
        rules->queue = empty;
        rules->carrier = trip;
        rules->n_flushes++;
    }
    hotcall_trip_begin(trip);
    return trip;
}

void hotcall_trip_give_back(struct hotcall_trip *trip)
{
    for (struct copy *copy = trip->queue.copies, *next; copy; copy = next) {
        next = copy->next;
        free(copy);
    }
    trip->queue.copies = NULL;
    trip->queue.calls.n = 0;
    trip->next = trip->rules->spare;
    trip->rules->spare = trip;
}

bool hotcall_record_is(const struct record *record, const struct hotcall_visit *visit,
                       uint32_t movable)
{
    const struct ecall *ecall = record->ecall;
    bool same = ecall->id == visit->id;
    for (unsigned word = 1; same && word < ecall->n_words; word++) {
        uint64_t ours = record->words[word], theirs = visit->words[word];
        same = (ecall->output_mask | movable) >> word & 1 ? !ours == !theirs : ours == theirs;
    }
    return same;
}

/* The queued calls that the graph did not reach. The program has been told that they are done,
 * so they wait for a TCS. */
static void make_the_rest(struct hotcall_trip *trip, size_t first)
{
    struct hotcall_rules *rules = trip->rules;
    size_t width = rules->queued_words;
    for (size_t at = first * width; at < trip->queue.calls.n; at += width) {
        const uint64_t *call = &trip->queue.calls.at[at];
        const struct ecall *ecall = &rules->ecalls[call[0]];
        uint64_t result = 0;
        sgx_status_t status;
        while ((status = hotcall_call(rules->ordinary, ecall->id, call + 2, ecall->n_words - 1,
                                      &result)) == SGX_ERROR_OUT_OF_TCS) {
            sched_yield();
        }
        lock(&rules->lock);
        hotcall_queue_check(rules, ecall, status, result);
        unlock(&rules->lock);
    }
}

/* Without the lock. */
static struct record travel(struct hotcall_trip *trip, sgx_status_t *status)
{
    struct hotcall_rules *rules = trip->rules;
    hotcall_trip_end(trip);
    struct hotcall_report report;
    *status = hotcall_run_reporting(trip->is_hot || rules->all_hot ? rules->hot : rules->ordinary,
                                    &trip->graph, &report);
    if (*status == SGX_SUCCESS) {
        trip->log.n = trip->state[LOGGED];
        return (struct record){0};
    }
    size_t at = 0, n_queued = 0;
    struct record record, failed = {0};
    for (uint64_t i = 0; i < report.calls && trip_read(trip, &at, &record); i++) {
        n_queued += record.kind == QUEUED;
    }
    trip->log.n = at;
    if (trip->state[BEGUN]) {
        const struct hotcall_node *call = &trip->graph.nodes[report.node];
        if (call->op != HOTCALL_OP_CALL) {
            /* The enclave went down, and could not say how far it had come. */
            trip->log.n = 0;
            *status = SGX_ERROR_ENCLAVE_CRASHED;
            return failed;
        }
        const struct hotcall_node *logging = &call[1 + (call[1].op == HOTCALL_OP_TRIM)];
        failed.ecall = &rules->ecalls[call->function];
        failed.kind = trip->graph.values[logging->in[0]] % N_KINDS;
    }
    make_the_rest(trip, n_queued + (failed.ecall && failed.kind == QUEUED));
    return failed;
}

static void take_in(const struct hotcall_trip *trip, bool may_keep)
{
    bool has_kept = false;
    struct record record;
    for (size_t at = 0; trip_read(trip, &at, &record);) {
        struct ecall *ecall = record.ecall;
        /* Such a call has dropped what it had to when it was queued. */
        bool is_as_told = record.kind == QUEUED && record.words[0] == ecall->deferred_result;
        if (ecall->stales && (has_kept || !is_as_told)) {
            hotcall_answers_outdate(ecall, record.words, true);
        }
        has_kept |= learn(ecall, record.words, record.trimmed_at, may_keep);
        if (record.kind == QUEUED && !is_as_told) {
            hotcall_queue_check(trip->rules, ecall, SGX_SUCCESS, record.words[0]);
        }
    }
    if (has_kept) {
        hotcall_queue_outdate(trip->rules);
    }
}

struct record hotcall_trip_run(struct hotcall_trip *trip, sgx_status_t *status)
{
    struct hotcall_rules *rules = trip->rules;
    struct hotcall_flight flight;
    hotcall_depart(rules, &flight, trip->writes);
    WRITE_ONCE(rules->n_blind, rules->n_blind + trip->n_makes);
    unlock(&rules->lock);
    struct record failed = travel(trip, status);
    lock(&rules->lock);
    WRITE_ONCE(rules->n_blind, rules->n_blind - trip->n_makes);
    bool may_keep = hotcall_land(rules, &flight);
    if (rules->carrier == trip) {
        rules->carrier = NULL;
    }
    take_in(trip, may_keep);
    if (failed.ecall && failed.kind == QUEUED) {
        hotcall_queue_check(rules, failed.ecall, *status, 0);
    }
    if (*status != SGX_SUCCESS) {
        hotcall_answers_clear(rules);
    }
    return failed;
}
