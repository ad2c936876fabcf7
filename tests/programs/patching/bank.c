/* A wrapper for each ECall. */
#include "bank.h"

#include <stdlib.h>

#include "patching_u.h"
#include "sgx_urts.h"

#define ECALL(function, ...)                                                                       \
    do {                                                                                           \
        if (function(eid, __VA_ARGS__) != SGX_SUCCESS) {                                           \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

static sgx_enclave_id_t eid;

void bank_start(const char *enclave)
{
    if (sgx_create_enclave(enclave, SGX_DEBUG_FLAG, NULL, NULL, &eid, NULL) != SGX_SUCCESS) {
        abort();
    }
}

void bank_stop(void)
{
    sgx_destroy_enclave(eid);
}

uint64_t bank_open(uint64_t balance)
{
    uint64_t account = 0;
    ECALL(account_open, &account, balance);
    return account;
}

void bank_close(uint64_t account)
{
    ECALL(account_close, account);
}

int64_t bank_balance(const struct item *item)
{
    int64_t balance = 0;
    ECALL(account_balance, &balance, item->account);
    return balance;
}

char bank_initial(uint64_t account)
{
    char name[8];
    ECALL(account_name, NULL, account, name, sizeof name);
    return name[0];
}

void bank_pay(uint64_t account, int amount)
{
    ECALL(account_pay, account, amount);
}

int bank_mix(int small)
{
    int16_t mixed = 0;
    ECALL(mix, &mixed, (int8_t)small);
    return mixed;
}

uint64_t bank_absorb(const void *data, size_t size)
{
    uint64_t state = 0;
    ECALL(absorb, &state, data, size);
    return state;
}

int bank_grade(const struct item *item)
{
    enum { FEE = 5, BONUS = 2 };
    int16_t mixed = 0;
    if (item->out != ITEM_SPENT && item->in & (ITEM_ODD | ITEM_LARGE)) {
        ECALL(mix, &mixed, (int8_t)(item->in * FEE + BONUS));
        ECALL(account_pay, item->account, LEAST_PAYMENT);
    }
    return mixed;
}

uint64_t bank_eid(void)
{
    return eid;
}

int64_t bank_weigh(const uint8_t *bytes)
{
    int64_t weight = 0;
    ECALL(weigh, &weight, bytes);
    return weight;
}

typedef uint8_t slot_t;

void bank_pay_slot(int code)
{
    slot_t slot = (slot_t)code;
    ECALL(label, NULL, "slot", slot);
    ECALL(mix, NULL, 1);
}

uint64_t bank_sign(void)
{
    return bank_absorb("the bank", 8);
}

uint64_t bank_digest(void)
{
    uint64_t state = 0;
    ECALL(digest, &state);
    return state;
}

/* No other file sees into it. */
struct teller {
    sgx_enclave_id_t enclave;
    struct {
        int8_t offset;
    } habits;
};

const struct teller *bank_teller(void)
{
    static struct teller teller;
    teller = (struct teller){eid, {3}};
    return &teller;
}

int teller_mix(const struct teller *teller, int small)
{
    int16_t mixed = 0;
    mix(teller->enclave, &mixed, (int8_t)(small + teller->habits.offset));
    return mixed;
}
