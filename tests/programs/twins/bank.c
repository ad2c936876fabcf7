#include "bank_t.h"

static int values[8];

int balance(int account)
{
    return values[account & 7];
}

int deposit(int account, int amount)
{
    return values[account & 7] += amount;
}
