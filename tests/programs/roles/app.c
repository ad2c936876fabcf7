/* Names its rules by their own addresses, and passes data through unchecked pointers. */
#include "../host.h"
#include "roles_u.h"

enum { RULES = 4, ROUNDS = 10 };

int main(void)
{
    sgx_enclave_id_t eid = open_enclave();
    char rules[RULES];
    uint32_t values[3] = {1, 2, 3}, total = 0;
    for (uint32_t i = 0; i < RULES; i++) {
        OK(rule_init(eid, &rules[i], &(struct key){100 + i, 80}));
    }
    for (int i = 0; i < RULES * ROUNDS; i++) {
        struct key key;
        OK(rule_key(eid, &rules[i % RULES], &key));
        total += key.address;
    }
    char name[] = "rule 0"; /* one address, with several contents */
    for (uint32_t i = 0; i < RULES * ROUNDS; i++) {
        name[5] = (char)('0' + i % RULES);
        OK(greet(eid, name, i));
    }
    for (uint32_t i = 0, weight; i < RULES * ROUNDS; i++) {
        name[5] = (char)('0' + i % RULES);
        OK(weigh(eid, &weight, name, 31));
        total += weight;
    }
    OK(scale(eid, values, 3));
    show("total", total + values[2]);
    return 0;
}
