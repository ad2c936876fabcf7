#include "target_t.h"

/* 0 + 1 + ... + (n - 1), the slow way. */
uint64_t ecall_sum(uint64_t n)
{
    volatile uint64_t sum = 0;
    for (uint64_t i = 0; i < n; i++) {
        sum += i;
    }
    return sum;
}

uint64_t ecall_echo(uint64_t value)
{
    uint64_t echo = 0;
    return ocall_echo(&echo, value) == SGX_SUCCESS ? echo : ~value;
}

void ecall_stay(int *leave, uint64_t ocall_every)
{
    while (!*(volatile int *)leave) {
        if (ocall_every) {
            ecall_echo(ecall_sum(ocall_every));
        }
    }
}
