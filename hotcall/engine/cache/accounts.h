/* Makes a rewrite rest if the program leaves the answers unused that it asks ahead.
 *
 * Each trigger has an account, and so has each asking loop for each range of sizes. An account is
 * charged for every answer that is asked ahead, and credited when the program first uses one. Any
 * call of the program also pays off a little of each debt, which bounds what a rewrite can waste
 * to under 1% of the plain program's transitions. The rules count calls and read no clock, so that
 * predict/accounts.py can follow them exactly. */
#ifndef ENGINE_ACCOUNTS_H
#define ENGINE_ACCOUNTS_H

#include "../state.h"

/* The unit of these prices is what one call of the program pays off. */
enum {
    PRICE_OF_ANSWER = 4,
    PRICE_OF_GRAPH = 16,
    PRICE_OF_TRANSITION = 128,
    MAX_DEBT = 16384 * PRICE_OF_ANSWER,
};

/* An account is named by its index in the engine's `accounts`. */
enum { NO_ACCOUNT = 0 };

struct account {
    int64_t paid_at; /* the debt is how far this lies beyond the engine's `n_calls` */
    uint32_t loop;   /* a hash of the loop and the size that have taken this account, or 0 */
    bool is_resting;
};

/* Returns the size in bytes of an engine's table of accounts. */
size_t accounts_size(const struct engine *engine);
/* Returns the account for `n_rounds` rounds of the loop that `identity` stands for, or NO_ACCOUNT
 * if the table is too full. */
uint32_t account_of_loop(struct engine *engine, uint64_t identity, size_t n_rounds);

INLINE uint32_t account_of_trigger(const struct ecall *trigger)
{
    return trigger->id + 1;
}

INLINE void account_charge(struct engine *engine, uint32_t account, int64_t price)
{
    int64_t *paid_at = &engine->accounts[account].paid_at;
    *paid_at = (*paid_at > engine->n_calls ? *paid_at : engine->n_calls) + price;
}

/* Credits an account with the transition that one of its answers has saved. */
INLINE void account_credit(struct engine *engine, uint32_t account)
{
    engine->accounts[account].paid_at -= PRICE_OF_TRANSITION;
}

/* Decides anew whether an account's rewrite rests, and returns that. A rest lasts until the whole
 * debt is paid, because graphs must be built again each time that a trigger's rest begins or ends.
 */
INLINE bool account_rests(struct engine *engine, uint32_t number)
{
    struct account *account = &engine->accounts[number];
    int64_t debt = account->paid_at - engine->n_calls;
    account->is_resting = number != NO_ACCOUNT && debt > (account->is_resting ? 0 : MAX_DEBT);
    return account->is_resting;
}

#endif
