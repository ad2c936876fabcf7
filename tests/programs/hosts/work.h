/* The calls that every host of this enclave makes: 401 ECalls, and one OCall. */
#ifndef TESTS_HOSTS_WORK_H
#define TESTS_HOSTS_WORK_H

#include "../host.h"
#include "hosts_u.h"

void host_unused(void)
{
    abort();
}

void host_hello(void)
{
}

static __attribute__((noinline)) long work(sgx_enclave_id_t eid)
{
    long sum = 0;
    for (int i = 0; i < 100; i++) {
        OK(put(eid, 7, i));
        for (int again = 0, value; again < 3; again++) {
            OK(get(eid, &value, 7));
            sum += value;
        }
    }
    OK(greet(eid));
    return sum;
}

#endif
