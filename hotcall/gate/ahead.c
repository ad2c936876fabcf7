/* Graphs that run ahead of a thread's code, which then takes their answers call by call. */
#include "gate.h"

enum { MAX_GATHERED_BYTES = 1 << 28 };

struct rounds {
    char *at;
    size_t n, size, capacity;
    bool is_full;
};

struct ahead {
    struct hotcall_rules *rules;  /* NULL if nothing runs ahead */
    struct hotcall_gate *awaited; /* it has no enclave yet, so the graph waits for a first call */
    hotcall_ahead *build;
    struct rounds rounds;
    uint64_t serial;
    size_t n_sent;
    enum hotcall_span span;
    bool is_dormant;
    struct hotcall_trip *trip;
    size_t at;            /* in its log: the next answer */
    struct record failed; /* which follows the last */
    sgx_status_t status;
};

static __thread struct rounds gathered;
static __thread struct ahead ahead;

void hotcall_gather(const void *round, size_t size)
{
    size_t used = gathered.n * size;
    if (used + size > gathered.capacity && !gathered.is_full) {
        size_t capacity = 2 * used + 64 * size;
        char *larger = capacity < MAX_GATHERED_BYTES ? realloc(gathered.at, capacity) : NULL;
        gathered.is_full = !larger; /* the later rounds make their own calls */
        gathered.at = larger ? larger : gathered.at;
        gathered.capacity = larger ? capacity : gathered.capacity;
    }
    if (!gathered.is_full) {
        memcpy(gathered.at + used, round, size);
        gathered.size = size;
        gathered.n++;
    }
}

/* With the lock. */
static void send_batch(void)
{
    size_t n = ahead.rounds.n - ahead.n_sent;
    n = n < HOTCALL_BATCH ? n : HOTCALL_BATCH;
    if (ahead.trip) {
        hotcall_trip_give_back(ahead.trip);
    }
    hotcall_queue_await(ahead.rules);
    struct hotcall_trip *trip = ahead.trip = hotcall_trip_take(ahead.rules);
    ahead.build(&trip->graph, ahead.rounds.at + ahead.n_sent * ahead.rounds.size, n);
    ahead.failed = hotcall_trip_run(trip, &ahead.status);
    if (ahead.failed.kind != MADE) {
        ahead.failed.ecall = NULL;
    }
    bool is_over = ahead.status != SGX_SUCCESS || trip->state[STOPPED] || !trip->n_makes;
    ahead.n_sent = is_over ? ahead.rounds.n : ahead.n_sent + n;
    ahead.at = 0;
}

static bool peek(struct record *record, size_t *after)
{
    for (*after = ahead.at; ahead.trip && hotcall_trip_read(ahead.trip, after, record);) {
        if (record->kind == MADE) {
            return true;
        }
        ahead.at = *after;
    }
    return false;
}

static void undo(struct hotcall_rules *rules, const struct record *record)
{
    const struct ecall *destroyer = record->ecall->destroyer;
    if (!destroyer) {
        hotcall_gate_abort("it was made ahead, and then the program did not make it: the code no "
                           "longer fits the graph above it",
                           record->ecall->id);
    }
    uint64_t words[] = {0, record->words[0]};
    struct hotcall_visit visit;
    if (words[1] && !hotcall_arrive(&visit, rules->gate, rules->eid, destroyer->id, words, NULL)) {
        hotcall_leave(&visit, hotcall_call(rules->ordinary, destroyer->id, words + 1, 1,
                                           &visit.spare_result));
    }
}

static void finish(void)
{
    struct hotcall_rules *rules = ahead.rules;
    struct record record;
    ahead.rules = NULL;
    ahead.awaited = NULL;
    for (size_t after; rules && peek(&record, &after); ahead.at = after) {
        undo(rules, &record);
    }
    if (rules && ahead.trip) {
        pthread_mutex_lock(&rules->lock);
        hotcall_trip_give_back(ahead.trip);
        pthread_mutex_unlock(&rules->lock);
    }
    free(ahead.rounds.at);
    ahead.rounds.at = NULL;
}

static bool begin(struct hotcall_gate *gate, sgx_enclave_id_t eid, hotcall_ahead *build)
{
    struct rounds rounds = gathered;
    gathered = (struct rounds){0};
    const struct hotcall_rules *known = __atomic_load_n(&gate->rules, __ATOMIC_ACQUIRE);
    struct hotcall_rules *rules = hotcall_gate_open(gate, eid || !known ? eid : known->eid);
    if (ahead.rules && ahead.span == HOTCALL_ASKING && !hotcall_is_inside) {
        finish(); /* nothing waits for its answers, which are in the caches */
    }
    if ((eid && !rules) || !rounds.n || ahead.rules || ahead.awaited || hotcall_is_inside) {
        free(rounds.at);
        return false;
    }
    ahead.rules = rules;
    ahead.awaited = rules ? NULL : gate;
    ahead.build = build;
    ahead.rounds = rounds;
    ahead.trip = NULL;
    ahead.failed.ecall = NULL;
    ahead.n_sent = 0;
    ahead.is_dormant = true;
    return true;
}

/* A graph waits for the first call that no cache answers: there may be none. Nothing that this
 * thread does reaches the enclave or the queue before then. */
bool hotcall_ahead_wake(struct hotcall_rules *rules)
{
    if (ahead.rules != rules || !ahead.is_dormant) {
        return false;
    }
    ahead.is_dormant = false;
    send_batch();
    return true;
}

static void start(struct hotcall_rules *rules)
{
    ahead.rules = rules;
    ahead.awaited = NULL;
    if (ahead.span != HOTCALL_ASKING) {
        pthread_mutex_lock(&rules->lock);
        hotcall_ahead_wake(rules);
        pthread_mutex_unlock(&rules->lock);
    }
    struct record record;
    size_t after;
    if (ahead.span == HOTCALL_SEQUENCE && !ahead.failed.ecall && !peek(&record, &after)) {
        finish();
    }
}

uint64_t hotcall_ahead_begin(struct hotcall_gate *gate, sgx_enclave_id_t eid, hotcall_ahead *build,
                             enum hotcall_span span)
{
    if (!begin(gate, eid, build)) {
        return 0;
    }
    ahead.span = span;
    if (ahead.rules) {
        start(ahead.rules);
    }
    return ++ahead.serial;
}

void hotcall_ahead_end(const uint64_t *serial)
{
    if (*serial && *serial == ahead.serial) {
        finish();
    }
}

/* An output may lie anywhere, since it is copied now. */
static bool is_same(const struct record *record, const struct hotcall_visit *visit)
{
    const struct ecall *ecall = record->ecall;
    bool same = ecall->id == visit->id;
    for (unsigned word = 1; same && word < ecall->n_words; word++) {
        uint64_t ours = record->words[word], theirs = visit->words[word];
        same = ecall->pointers[word].role & HOTCALL_WRITTEN ? !ours == !theirs : ours == theirs;
    }
    return same;
}

static void hand_over(const struct record *record, struct hotcall_visit *visit)
{
    EACH_WORD(word, record->ecall->pointer_mask)
    {
        if (record->ecall->pointers[word].role & HOTCALL_WRITTEN && record->words[word]) {
            memcpy(address_in(visit->words[word]), address_in(record->words[word]),
                   hotcall_buffer_size(record->ecall, record->words, word));
        }
    }
    hotcall_give(visit, record->ecall, record->words[0]);
}

bool hotcall_ahead_answer(struct hotcall_rules *rules, struct hotcall_visit *visit)
{
    if (ahead.awaited == rules->gate) {
        start(rules);
    }
    bool is_made = false;
    for (size_t i = 0; ahead.rules == rules && ahead.trip && i < ahead.trip->n_makes; i++) {
        is_made |= ahead.trip->makes[i] == visit->id;
    }
    struct record record;
    size_t after;
    if (!is_made) {
        if (ahead.rules == rules && peek(&record, &after) && !record.ecall->destroyer) {
            hotcall_gate_abort("a graph made later calls ahead of this one", visit->id);
        }
        return false;
    }
    bool has_answer;
    while (!(has_answer = peek(&record, &after)) && ahead.n_sent < ahead.rounds.n) {
        pthread_mutex_lock(&rules->lock);
        send_batch();
        pthread_mutex_unlock(&rules->lock);
    }
    if (has_answer && is_same(&record, visit)) {
        hand_over(&record, visit);
        ahead.at = after;
        if (ahead.span == HOTCALL_SEQUENCE && !ahead.failed.ecall && !peek(&record, &after)) {
            finish();
        }
        return true;
    }
    bool has_failed = !has_answer && ahead.failed.ecall == &rules->ecalls[visit->id];
    visit->status = ahead.status;
    finish();
    return has_failed;
}
