/* Code and data of each kind that an enclave's identity must cover. */
#include <assert.h>
#include <stdlib.h>

#include "ledger_t.h"

static int accounts[8] = {10, 20, 30}, deposits, audits;
static const int rates[] = {2, 3, 5, 7, 11, 13, 17, 19};
static int bonus;

__attribute__((constructor)) static void open_books(void)
{
    bonus = 4;
}

__attribute__((noinline)) static int fee(int amount)
{
    return amount / 50;
}

static int doubled(int value)
{
    return 2 * value;
}

static int negated(int value)
{
    return -value;
}

static int (*const volatile rules[])(int) = {doubled, negated};

int balance(int account)
{
    return accounts[account & 7];
}

int deposit(int account, int amount)
{
    assert(amount >= 0);
    deposits++;
    return accounts[account & 7] += amount - fee(amount);
}

int audit(char *note, int kind)
{
    int sum = 0;
    audits++;
    switch (kind) {
    case 0:
        return (int)host_log("opened\0twice");
    case 1:
        return (int)(note[0] * 1.25);
    case 2:
        return rules[note[0] & 1](bonus);
    case 3:
        return rates[note[0] & 7];
    case 4:
        return deposits;
    case 5:
        return audits;
    default:
        for (int i = 0; i < 8; i++) {
            sum += accounts[i] * note[i];
        }
        return sum;
    }
}
