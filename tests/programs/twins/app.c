/* Calls two enclaves in one loop. */
#include "../host.h"
#include "bank_u.h"
#include "meter_u.h"

int main(int argc, char **argv)
{
    sgx_enclave_id_t bank = 0, meter = 0;
    long sum = 0;
    REQUIRE(argc == 3);
    OK(sgx_create_enclave(argv[2], 1, NULL, NULL, &meter, NULL));
    OK(sgx_create_enclave(argv[1], 1, NULL, NULL, &bank, NULL));
    for (int round = 0; round < 400; round++) {
        int value = 0;
        if (round % 40 == 0) {
            OK(meter_turn(meter, &value, 1, 3));
            OK(deposit(bank, &value, 1, 5));
        }
        if (round % 3 == 0) {
            OK(meter_read(meter, &value, 1));
            sum += value;
        }
        OK(balance(bank, &value, round * round % 3));
        sum += value;
    }
    show("sum", sum);
    return 0;
}
