#ifndef BANK_H
#define BANK_H

#include <stddef.h>
#include <stdint.h>

struct item {
    struct item *next;
    uint64_t account;
    int8_t in;
    int out;
};

enum { ITEM_SPENT = 9, ITEM_ODD = 1, ITEM_LARGE = 64 };
#define LEAST_PAYMENT (ITEM_SPENT + __CHAR_BIT__)

#define ITEM_FOR_EACH(item, first) for ((item) = (first); (item); (item) = (item)->next)

void bank_start(const char *enclave);
void bank_stop(void);
uint64_t bank_open(uint64_t balance);
void bank_close(uint64_t account);
int64_t bank_balance(const struct item *item);
char bank_initial(uint64_t account);
void bank_pay(uint64_t account, int amount);
int bank_mix(int small);
uint64_t bank_absorb(const void *data, size_t size);
int bank_grade(const struct item *item);
uint64_t bank_eid(void);
int64_t bank_weigh(const uint8_t *bytes);
void bank_pay_slot(int code);
uint64_t bank_sign(void);
uint64_t bank_digest(void);

const struct teller *bank_teller(void);
int teller_mix(const struct teller *teller, int small);

#endif
