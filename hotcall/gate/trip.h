/* The transitions that carry a graph, and the loops whose calls they make ahead. The rules' lock is
 * held unless a comment says otherwise. */
#ifndef HOTCALL_TRIP_H
#define HOTCALL_TRIP_H

#include "gate.h"

enum { MAX_MAKES = 64 };

/* One transition. Each call in its graph logs a tag, its words, and so its buffers' addresses. */
enum { BEGUN, DRAINED, STOPPED, LOGGED, N_STATES };
enum kind { QUEUED, OWN, ASKED, MADE, ASKED_AHEAD /* its round follows its words */, N_KINDS = 8 };
/* In a tag, above the kind: the call's last room was trimmed, and its end comes last. */
enum { TRIMMED = N_KINDS, ID_SHIFT = 4 };
struct hotcall_trip {
    struct hotcall_graph graph; /* first, since the macros know a trip by it */
    struct hotcall_trip *next;
    struct hotcall_rules *rules;
    struct queue queue;
    struct words log, rooms;
    hotcall_list log_list, room_list, state_list;
    hotcall_value log_at, room_at, round;
    hotcall_value last_room, last_room_words;
    size_t first_node, end_node; /* of its rounds' graph */
    size_t rounds;               /* how often the node that is being added may run */
    const uint64_t *own;      /* the words of the caller's call, while its graph is being added */
    uint64_t state[N_STATES]; /* the enclave writes it */
    const struct ecall *own_ecall;
    unsigned n_makes, makes[MAX_MAKES]; /* the ids that it makes ahead */
    uint64_t asks;                      /* the bit_for() each getter of its rounds' graph */
    bool writes, is_hot, has_rider;
};

static inline uint64_t bit_for(unsigned id)
{
    return (uint64_t)1 << id % 64;
}

/* graph.c. A trip begins with the queued calls. */
void hotcall_trip_begin(struct hotcall_trip *trip);
void hotcall_trip_end(struct hotcall_trip *trip);
void hotcall_trip_add_rounds(struct hotcall_trip *trip, hotcall_ahead *build, const void *rounds,
                             size_t n);
/* Whether that graph ran to its end, and no result had a say in its calls. */
bool hotcall_trip_is_fixed(const struct hotcall_trip *trip);
void hotcall_trip_add_own(struct hotcall_trip *trip, const struct ecall *ecall,
                          const uint64_t *words);

/* trip.c */
struct record {
    struct ecall *ecall;
    enum kind kind;
    uint64_t *words;
    const void *trimmed_at; /* an output that would pass this address has only zeroes from there */
};
/* With a rider, the last queued call waits for hotcall_trip_add_rounds(). */
struct hotcall_trip *hotcall_trip_take(struct hotcall_rules *rules, bool has_rider);
/* Gives the call that failed, if one did. Afterwards the log holds those that succeeded. */
struct record hotcall_trip_run(struct hotcall_trip *trip, sgx_status_t *status);
void hotcall_trip_give_back(struct hotcall_trip *trip);
/* Of outputs, which are copied later, and of `movable` words, it compares only which are null. */
bool hotcall_record_is(const struct record *record, const struct hotcall_visit *visit,
                       uint32_t movable);

static inline bool trip_read(const struct hotcall_trip *trip, size_t *at, struct record *record)
{
    if (*at >= trip->log.n) {
        return false;
    }
    uint64_t *tag = &trip->log.at[*at];
    *record =
        (struct record){&trip->rules->ecalls[*tag >> ID_SHIFT], *tag % N_KINDS, tag + 1, NULL};
    *at += 1 + record->ecall->n_words + (record->kind == ASKED_AHEAD);
    if (*tag & TRIMMED) {
        record->trimmed_at = &trip->rooms.at[trip->log.at[(*at)++]];
    }
    return true;
}

/* A deferred call that wakes a graph. It is queued in time to follow that graph in its trip. */
struct rider {
    const struct ecall *ecall;
    const uint64_t *words;
    bool is_queued;
};

/* rounds.c. Sends the batch that begins at `n_sent`, and gives what hotcall_trip_run() does. */
struct record hotcall_rounds_send(struct rounds *rounds, struct hotcall_rules *rules,
                                  struct rider *rider, sgx_status_t *status);
/* Without the lock. */
void hotcall_rounds_free(struct rounds *rounds);

/* reruns.c. Without the lock, the first takes the rounds, and leaves others to be freed. */
void hotcall_reruns_keep(struct rounds *rounds);
/* Gives them the trip of an earlier loop over the same rounds, if there is one. */
bool hotcall_reruns_adopt(struct hotcall_rules *rules, struct rounds *rounds);
/* From the round `first` on. False, and nothing is asked, if more than `most` lack answers. */
bool hotcall_reruns_ask(const struct rounds *all, size_t first, size_t most, struct rider *rider);

/* making.c, without the lock. The first takes the rounds over, if it gives true. */
bool hotcall_making_begin(struct hotcall_gate *gate, struct hotcall_rules *rules,
                          const struct rounds *rounds, uint64_t serial, bool is_sequence);
void hotcall_making_end(uint64_t serial);
bool hotcall_making_answer(struct hotcall_rules *rules, struct hotcall_visit *visit);

/* asking.c, likewise. The last two need the lock, and say whether they asked. */
bool hotcall_asking_begin(struct hotcall_gate *gate, const struct rounds *rounds, uint64_t serial,
                          bool resumes);
void hotcall_asking_end(uint64_t serial);
bool hotcall_asking_wake(struct hotcall_rules *rules, struct rider *rider);
bool hotcall_asking_resume(struct hotcall_rules *rules, const struct hotcall_visit *missed);

#endif
