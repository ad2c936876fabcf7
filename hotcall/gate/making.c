/* A graph that makes a thread's calls ahead of its code, which then takes their answers in order.
 */
#include "trip.h"

struct ahead {
    struct hotcall_gate *gate;
    struct hotcall_rules *rules; /* NULL while the gate has no enclave: the graph awaits a call */
    struct rounds rounds;
    uint64_t serial;
    bool is_sequence;
    size_t at;            /* in the trip's log: the next answer */
    struct record failed; /* which follows the last */
    sgx_status_t status;
};

_Atomic size_t hotcall_n_ahead;
static __thread struct ahead ahead;

static void send_batch(void)
{
    lock(&ahead.rules->lock);
    hotcall_asking_wake(ahead.rules, NULL);
    ahead.failed = hotcall_rounds_send(&ahead.rounds, ahead.rules, NULL, &ahead.status);
    unlock(&ahead.rules->lock);
    if (ahead.failed.kind != MADE) {
        ahead.failed.ecall = NULL;
    }
    ahead.at = 0;
}

static bool peek(struct record *record, size_t *after)
{
    for (*after = ahead.at; trip_read(ahead.rounds.trip, after, record); ahead.at = *after) {
        if (record->kind == MADE) {
            return true;
        }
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
    bool is_negative = record->ecall->result_code & HOTCALL_SIGNED && (int64_t)words[1] < 0;
    if (words[1] && !is_negative &&
        !hotcall_arrive(&visit, rules->gate, rules->eid, destroyer->id, words, NULL)) {
        hotcall_leave(&visit, hotcall_call(rules->ordinary, destroyer->id, words + 1, 1,
                                           &visit.spare_result));
    }
}

static void finish(void)
{
    struct record record;
    hotcall_thread.is_ahead = false;
    hotcall_n_ahead--;
    for (size_t after; ahead.rules && peek(&record, &after); ahead.at = after) {
        undo(ahead.rules, &record);
    }
    hotcall_rounds_free(&ahead.rounds);
}

/* No block ends a sequence, so its last answer does. */
static void finish_if_spent(void)
{
    struct record record;
    size_t after;
    if (ahead.is_sequence && !ahead.failed.ecall && !peek(&record, &after)) {
        finish();
    }
}

static void start(struct hotcall_rules *rules)
{
    ahead.rules = rules;
    send_batch();
    finish_if_spent();
}

bool hotcall_making_begin(struct hotcall_gate *gate, struct hotcall_rules *rules,
                          const struct rounds *rounds, uint64_t serial, bool is_sequence)
{
    if (hotcall_thread.is_ahead) {
        return false;
    }
    ahead = (struct ahead){
        .gate = gate, .rounds = *rounds, .serial = serial, .is_sequence = is_sequence};
    hotcall_thread.is_ahead = true;
    hotcall_n_ahead++;
    if (rules) {
        start(rules);
    }
    return true;
}

void hotcall_making_end(uint64_t serial)
{
    if (hotcall_thread.is_ahead && serial == ahead.serial) {
        finish();
    }
}

static void hand_over(const struct record *record, struct hotcall_visit *visit)
{
    EACH_WORD(word, record->ecall->output_mask)
    {
        if (record->words[word]) {
            memcpy(address_in(visit->words[word]), address_in(record->words[word]),
                   buffer_size(record->ecall, record->words, word));
        }
    }
    give(visit, record->ecall, record->words[0]);
}

static bool is_made_ahead(unsigned id)
{
    for (size_t i = 0; i < ahead.rounds.trip->n_makes; i++) {
        if (ahead.rounds.trip->makes[i] == id) {
            return true;
        }
    }
    return false;
}

/* An input may lie elsewhere, since a copy of a string literal need not share its address. But
 * that of a call which can be undone may be gone. */
static bool is_expected(const struct record *record, const struct hotcall_visit *visit)
{
    const struct ecall *ecall = record->ecall;
    uint32_t movable = ecall->destroyer ? 0 : ecall->input_mask & ~ecall->output_mask;
    bool same = hotcall_record_is(record, visit, movable);
    EACH_WORD(word, same ? movable : 0)
    {
        const void *ours = address_in(record->words[word]),
                   *theirs = address_in(visit->words[word]);
        size_t size = buffer_size(ecall, record->words, word);
        same &= ours == theirs || (size != SIZE_MAX && !memcmp(ours, theirs, size));
    }
    return same;
}

bool hotcall_making_answer(struct hotcall_rules *rules, struct hotcall_visit *visit)
{
    if (!ahead.rules && ahead.gate == rules->gate) {
        start(rules);
    }
    if (!hotcall_thread.is_ahead || ahead.rules != rules) {
        return false;
    }
    struct record record;
    size_t after;
    if (!is_made_ahead(visit->id)) {
        if (peek(&record, &after) && !record.ecall->destroyer) {
            hotcall_gate_abort("a graph made later calls ahead of this one", visit->id);
        }
        return false;
    }
    bool has_answer;
    while (!(has_answer = peek(&record, &after)) && ahead.rounds.n_sent < ahead.rounds.n) {
        send_batch();
    }
    if (has_answer && is_expected(&record, visit)) {
        hand_over(&record, visit);
        ahead.at = after;
        finish_if_spent();
        return true;
    }
    bool has_failed = !has_answer && ahead.failed.ecall == &rules->ecalls[visit->id];
    visit->status = ahead.status;
    finish();
    return has_failed;
}
