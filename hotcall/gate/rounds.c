/* Gathers a loop's rounds, and sends them in batches through a graph that runs ahead of it. */
#include "trip.h"

enum { MAX_GATHERED_BYTES = 1 << 28, FIRST_ROUNDS = 32 };

static __thread struct {
    char *at;
    size_t n, size, capacity;
    bool is_full;
} gathered;
static __thread uint64_t last_serial;

static bool grow(size_t size)
{
    size_t capacity = 2 * gathered.capacity + FIRST_ROUNDS * size;
    bool may_grow = !gathered.is_full && capacity < MAX_GATHERED_BYTES;
    char *larger = may_grow ? realloc(gathered.at, capacity) : NULL;
    if (larger) {
        gathered.at = larger;
        gathered.capacity = capacity;
    }
    gathered.is_full = !larger; /* the later rounds make their own calls */
    return larger;
}

void hotcall_gather(const void *round, size_t size)
{
    size_t used = gathered.n * size;
    if (used + size <= gathered.capacity || grow(size)) {
        gathered.size = size;
        gathered.n++;
        memcpy(gathered.at + used, round, size);
    }
}

size_t hotcall_n_gathered(void)
{
    return gathered.is_full ? SIZE_MAX : gathered.n;
}

struct record hotcall_rounds_send(struct rounds *rounds, struct hotcall_rules *rules,
                                  struct rider *rider, sgx_status_t *status)
{
    size_t n = rounds->n - rounds->n_sent;
    n = n < HOTCALL_BATCH ? n : HOTCALL_BATCH;
    if (rounds->trip) {
        hotcall_trip_give_back(rounds->trip);
    }
    hotcall_queue_await(rules);
    bool has_rider =
        rider && (rider->is_queued = hotcall_queue_add(rules, rider->ecall, rider->words));
    struct hotcall_trip *trip = rounds->trip = hotcall_trip_take(rules, has_rider);
    hotcall_trip_add_rounds(trip, rounds->build, rounds->at + rounds->n_sent * rounds->size, n);
    struct record failed = hotcall_trip_run(trip, status);
    bool is_over = *status != SGX_SUCCESS || trip->state[STOPPED];
    rounds->n_sent = is_over ? rounds->n : rounds->n_sent + n;
    return failed;
}

void hotcall_rounds_free(struct rounds *rounds)
{
    if (rounds->trip) {
        struct hotcall_rules *rules = rounds->trip->rules;
        lock(&rules->lock);
        hotcall_trip_give_back(rounds->trip);
        unlock(&rules->lock);
    }
    free(rounds->at);
    *rounds = (struct rounds){0};
}

uint64_t hotcall_ahead_begin(struct hotcall_gate *gate, sgx_enclave_id_t eid, hotcall_ahead *build,
                             enum hotcall_span span)
{
    if (!gathered.n) {
        gathered.is_full = false;
        return 0;
    }
    struct rounds rounds = {
        .build = build, .at = gathered.at, .n = gathered.n, .size = gathered.size};
    memset(&gathered, 0, sizeof gathered);
    const struct hotcall_rules *known = READ_ONCE(gate->rules);
    struct hotcall_rules *rules = hotcall_gate_open(gate, eid || !known ? eid : known->eid);
    uint64_t serial = ++last_serial;
    bool has_begun =
        (rules || !eid) && !hotcall_thread.is_inside &&
        (span == HOTCALL_MAKING || span == HOTCALL_SEQUENCE
             ? hotcall_making_begin(gate, rules, &rounds, serial, span == HOTCALL_SEQUENCE)
             : hotcall_asking_begin(gate, &rounds, serial, span == HOTCALL_REASKING));
    if (!has_begun) {
        free(rounds.at);
        return 0;
    }
    if (span == HOTCALL_ASKING_NOW && !rules) {
        hotcall_asking_end(serial);
    } else if (span == HOTCALL_ASKING_NOW) {
        lock(&rules->lock);
        hotcall_asking_wake(rules, NULL);
        unlock(&rules->lock);
    }
    return serial;
}

void hotcall_ahead_end(const uint64_t *serial)
{
    if (*serial) {
        hotcall_making_end(*serial);
        hotcall_asking_end(*serial);
    }
}
