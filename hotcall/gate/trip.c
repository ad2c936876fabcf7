/* Runs a trip, and acts on its log. */
#include <sched.h>

#include "gate.h"

struct hotcall_trip *hotcall_trip_take(struct hotcall_rules *rules)
{
    struct hotcall_trip *trip = rules->spare;
    if (trip) {
        rules->spare = trip->next;
    } else {
        trip = hotcall_gate_allocate(NULL, sizeof *trip);
        trip->rules = rules;
    }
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

static struct record record_at(const struct hotcall_trip *trip, size_t at)
{
    uint64_t tag = trip->log.at[at] - 1;
    return (struct record){&trip->rules->ecalls[tag / N_KINDS], (enum kind)(tag % N_KINDS),
                           &trip->log.at[at + 1]};
}

bool hotcall_trip_read(const struct hotcall_trip *trip, size_t *at, struct record *record)
{
    if (*at >= trip->log.n) {
        return false;
    }
    *record = record_at(trip, *at);
    *at += 1 + record->ecall->n_words;
    return true;
}

static void place(struct hotcall_trip *trip, hotcall_list list, struct words *words)
{
    hotcall_words_add(words, 1);
    trip->graph.lists[list.index] =
        (struct hotcall_array){(uintptr_t)words->at, words->n, sizeof *words->at};
}

/* The queued calls that the graph did not reach. The program has been told that they are done,
 * so they wait for a TCS. */
static void make_the_rest(struct hotcall_trip *trip, size_t first)
{
    struct hotcall_rules *rules = trip->rules;
    for (size_t at = first * QUEUED_WORDS; at < trip->queue.calls.n; at += QUEUED_WORDS) {
        const uint64_t *call = &trip->queue.calls.at[at];
        const struct ecall *ecall = &rules->ecalls[call[0]];
        uint64_t result = 0;
        sgx_status_t status;
        while ((status = hotcall_call(rules->ordinary, ecall->id, call + 2, ecall->n_words - 1,
                                      &result)) == SGX_ERROR_OUT_OF_TCS) {
            sched_yield();
        }
        pthread_mutex_lock(&rules->lock);
        hotcall_queue_check(rules, ecall, status, result);
        pthread_mutex_unlock(&rules->lock);
    }
}

/* Without the lock. */
static struct record travel(struct hotcall_trip *trip, sgx_status_t *status)
{
    struct hotcall_rules *rules = trip->rules;
    place(trip, trip->log_list, &trip->log);
    place(trip, trip->room_list, &trip->rooms);
    trip->log.at[0] = 0;
    struct hotcall_report report;
    *status = hotcall_run_reporting(trip->is_hot || rules->all_hot ? rules->hot : rules->ordinary,
                                    &trip->graph, &report);
    size_t at = 0, n_queued = 0;
    for (uint64_t i = 0; i < report.calls; i++) {
        struct record record = record_at(trip, at);
        at += 1 + record.ecall->n_words;
        n_queued += record.kind == QUEUED;
    }
    trip->log.n = at;
    struct record failed = {0};
    if (*status != SGX_SUCCESS && trip->log.at[0]) {
        if (trip->graph.nodes[report.node].op != HOTCALL_OP_CALL) {
            /* The enclave went down, and could not say how far it had come. */
            trip->log.n = 0;
            *status = SGX_ERROR_ENCLAVE_CRASHED;
            return failed;
        }
        failed = record_at(trip, at);
    }
    make_the_rest(trip, n_queued + (failed.ecall && failed.kind == QUEUED));
    return failed;
}

struct record hotcall_trip_run(struct hotcall_trip *trip, sgx_status_t *status)
{
    struct hotcall_rules *rules = trip->rules;
    struct hotcall_flight flight;
    hotcall_depart(rules, &flight, trip->writes);
    rules->n_blind += trip->n_makes;
    pthread_mutex_unlock(&rules->lock);
    struct record failed = travel(trip, status);
    pthread_mutex_lock(&rules->lock);
    rules->n_blind -= trip->n_makes;
    bool may_keep = hotcall_land(rules, &flight);
    if (rules->carrier == trip) {
        rules->carrier = NULL;
        pthread_cond_broadcast(&rules->landed);
    }
    struct record record;
    for (size_t at = 0; hotcall_trip_read(trip, &at, &record);) {
        hotcall_answers_outdate(record.ecall, record.words, true);
        if (may_keep) {
            hotcall_answers_keep(record.ecall, record.words);
        }
        if (record.kind == QUEUED) {
            hotcall_queue_check(rules, record.ecall, SGX_SUCCESS, record.words[0]);
        }
    }
    hotcall_queue_outdate(rules);
    if (failed.ecall && failed.kind == QUEUED) {
        hotcall_queue_check(rules, failed.ecall, *status, 0);
    }
    if (*status != SGX_SUCCESS) {
        hotcall_answers_clear(rules);
    }
    return failed;
}
