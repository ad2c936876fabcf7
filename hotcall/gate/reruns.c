/* Runs an asking graph again, for just the rounds whose answers its log shows to have gone. The
 * gate remembers a few logs, for loops that come back to the same rounds. */
#include "trip.h"

void hotcall_reruns_keep(struct rounds *rounds)
{
    struct hotcall_rules *rules = rounds->trip->rules;
    lock(&rules->lock);
    size_t i = 0; /* its graph's own place, a free one, or else the oldest */
    while (i < MAX_RERUNS - 1 && rules->reruns[i].trip && rules->reruns[i].build != rounds->build) {
        i++;
    }
    struct rounds displaced = rules->reruns[i];
    memmove(&rules->reruns[1], &rules->reruns[0], i * sizeof *rules->reruns);
    rules->reruns[0] = *rounds;
    *rounds = displaced;
    unlock(&rules->lock);
}

bool hotcall_reruns_adopt(struct hotcall_rules *rules, struct rounds *rounds)
{
    for (struct rounds *old = rules->reruns; old < rules->reruns + MAX_RERUNS; old++) {
        if (old->trip && old->build == rounds->build && old->n == rounds->n &&
            !memcmp(old->at, rounds->at, rounds->n * rounds->size)) {
            free(old->at);
            rounds->trip = old->trip;
            rounds->is_fixed = true;
            *old = (struct rounds){0};
            return true;
        }
    }
    return false;
}

bool hotcall_reruns_ask(const struct rounds *all, size_t first, size_t most, struct rider *rider)
{
    struct rounds some = {.build = all->build, .at = malloc(all->n * all->size), .size = all->size};
    struct record record;
    for (size_t at = 0; some.at && some.n <= most && trip_read(all->trip, &at, &record);) {
        if (record.kind == ASKED_AHEAD) {
            size_t round = record.words[record.ecall->n_words];
            if (round >= first && !hotcall_answers_hold(record.ecall, record.words)) {
                memcpy(some.at + some.n++ * some.size, all->at + round * all->size, all->size);
                first = round + 1;
            }
        }
    }
    bool is_done = some.at && some.n <= most;
    if (is_done && some.n) {
        sgx_status_t status;
        hotcall_rounds_send(&some, all->trip->rules, rider, &status);
        hotcall_trip_give_back(some.trip);
    }
    free(some.at);
    return is_done;
}
