#include "patching_t.h"

enum { ACCOUNTS = 16384 };

static int64_t balances[ACCOUNTS];
static uint64_t n_opened, n_open, state;

static uint64_t note(uint64_t word)
{
    return state = (state ^ word) * 0x100000001b3 + 1;
}

uint64_t account_open(uint64_t balance)
{
    n_open++;
    balances[++n_opened % ACCOUNTS] = (int64_t)balance;
    return n_opened;
}

void account_close(uint64_t account)
{
    n_open--;
    balances[account % ACCOUNTS] = -1;
}

int64_t account_balance(uint64_t account)
{
    return __atomic_load_n(&balances[account % ACCOUNTS], __ATOMIC_RELAXED);
}

int64_t account_name(uint64_t account, char *name, size_t size)
{
    for (size_t i = 0; i + 1 < size; i++) {
        name[i] = (char)('a' + (account + i) % 26);
    }
    return (int64_t)size;
}

void account_pay(uint64_t account, int amount)
{
    __atomic_fetch_add(&balances[account % ACCOUNTS], amount, __ATOMIC_RELAXED);
}

int16_t mix(int8_t small)
{
    return (int16_t)(note((uint64_t)small) >> 20);
}

uint64_t absorb(const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        note(((const unsigned char *)data)[i]);
    }
    return state;
}

uint64_t digest(void)
{
    return state + n_open;
}

int64_t weigh(const uint8_t *bytes)
{
    return bytes[0] + bytes[7];
}

uint64_t label(const char *text, int number)
{
    return note((uint64_t)text[0] + (uint64_t)number);
}
