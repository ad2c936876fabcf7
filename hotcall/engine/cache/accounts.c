/* The table of accounts: NO_ACCOUNT, then one account for each ECall, and then a hash table of the
 * loops' accounts. */
#include "cache.h"

enum { N_LOOP_ACCOUNTS = 1024, PROBES = 16 };

static uint32_t first_loop_account(const struct engine *engine)
{
    return account_of_trigger(&engine->ecalls[engine->n_ecalls]) + 1;
}

size_t accounts_size(const struct engine *engine)
{
    return (first_loop_account(engine) + (size_t)N_LOOP_ACCOUNTS) * sizeof(struct account);
}

/* A loop may pay over a thousand rounds and lose over one, so sizes that differ in their number of
 * binary digits have different accounts. */
uint32_t account_of_loop(struct engine *engine, uint64_t identity, size_t n_rounds)
{
    uint32_t hash = (uint32_t)mix(mix(0, identity), (uint64_t)__builtin_clzll(n_rounds));
    uint32_t loop = hash ? hash : 1;
    for (uint32_t i = 0; i < PROBES; i++) {
        uint32_t number = first_loop_account(engine) + (hash + i) % N_LOOP_ACCOUNTS;
        struct account *account = &engine->accounts[number];
        if (!account->loop || account->loop == loop) {
            account->loop = loop;
            return number;
        }
    }
    return NO_ACCOUNT;
}
