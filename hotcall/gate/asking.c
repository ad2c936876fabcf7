/* Graphs that fill the caches with what a thread's loops will ask. They may nest.
 *
 * A round's handles are sure to be live only until that round begins. So a graph asks before the
 * loop has changed anything, or else from a round that the loop is known not to have passed. */
#include "trip.h"

enum {
    MAX_DEPTH = 8,
    RETRIES = 4, /* a loop that spoils its own answers in every round would go quadratic */
    LEAST_REMEMBERED = 32, /* fewer rounds cost little beside their transition */
};

struct asking {
    struct hotcall_gate *gate;
    struct rounds rounds; /* once it is awake, their trip says what each round asks */
    uint64_t serial;
    size_t first; /* the round with which that trip began */
    size_t tries_left;
    bool resumes;
};

static __thread struct asking loops[MAX_DEPTH];
static __thread unsigned depth;

bool hotcall_asking_begin(struct hotcall_gate *gate, const struct rounds *rounds, uint64_t serial,
                          bool resumes)
{
    if (depth == MAX_DEPTH || hotcall_thread.is_ahead) {
        return false;
    }
    /* Beyond its batch, no answer shows how far the loop has come. */
    resumes &= rounds->n <= HOTCALL_BATCH;
    loops[depth++] = (struct asking){.gate = gate,
                                     .rounds = *rounds,
                                     .serial = serial,
                                     .tries_left = resumes ? RETRIES : 0,
                                     .resumes = resumes};
    return true;
}

/* Also those inside it, which a longjmp may have left. */
void hotcall_asking_end(uint64_t serial)
{
    while (depth && loops[depth - 1].serial >= serial) {
        struct asking *loop = &loops[--depth];
        if (loop->rounds.is_fixed && loop->rounds.n >= LEAST_REMEMBERED) {
            hotcall_reruns_keep(&loop->rounds);
        }
        hotcall_rounds_free(&loop->rounds);
    }
}

static void ask_from(struct asking *loop, struct hotcall_rules *rules, size_t round,
                     struct rider *rider)
{
    sgx_status_t status;
    loop->first = loop->rounds.n_sent = round;
    hotcall_rounds_send(&loop->rounds, rules, rider, &status);
    loop->rounds.is_fixed = loop->resumes && !round && status == SGX_SUCCESS &&
                            hotcall_trip_is_fixed(loop->rounds.trip);
}

static void wake(struct asking *loop, struct hotcall_rules *rules, struct rider *rider)
{
    bool is_rerun = loop->resumes && hotcall_reruns_adopt(rules, &loop->rounds);
    if (!is_rerun || !hotcall_reruns_ask(&loop->rounds, 0, loop->rounds.n / 2, rider)) {
        ask_from(loop, rules, 0, rider);
    }
}

/* A graph waits for the first call that no cache answers: there may be none. Nothing that this
 * thread does reaches the enclave or the queue before then. */
bool hotcall_asking_wake(struct hotcall_rules *rules, struct rider *rider)
{
    struct asking *last = NULL;
    for (struct asking *loop = loops, *end = loop + depth; loop < end; loop++) {
        if (loop->gate == rules->gate && !loop->rounds.trip) {
            if (last) {
                wake(last, rules, NULL);
            }
            last = loop;
        }
    }
    if (last) {
        wake(last, rules, rider);
    }
    return last;
}

/* The last round that asked this, or the end. If it asked something else first, the loop may be
 * done with that, so then it is the end too. */
static size_t round_of(const struct asking *loop, const struct hotcall_visit *visit)
{
    size_t found = loop->rounds.n, previous = SIZE_MAX;
    struct record record;
    for (size_t at = 0; trip_read(loop->rounds.trip, &at, &record);) {
        if (record.kind == ASKED_AHEAD) {
            size_t round = loop->first + record.words[record.ecall->n_words];
            if (hotcall_record_is(&record, visit, 0)) {
                found = round == previous ? loop->rounds.n : round;
            }
            previous = round;
        }
    }
    return found;
}

/* Something has made the answers stale since they were asked. */
bool hotcall_asking_resume(struct hotcall_rules *rules, const struct hotcall_visit *missed)
{
    for (unsigned i = depth; i--;) {
        struct asking *loop = &loops[i];
        if (loop->gate == rules->gate && loop->tries_left &&
            loop->rounds.trip->asks & bit_for(missed->id)) {
            loop->tries_left--;
            size_t round = round_of(loop, missed);
            if (round + 1 < loop->rounds.n) {
                if (!loop->rounds.is_fixed ||
                    !hotcall_reruns_ask(&loop->rounds, round, loop->rounds.n, NULL)) {
                    ask_from(loop, rules, round, NULL);
                }
                return true;
            }
        }
    }
    return false;
}
