/* A plug-in with its own proxies and enclave. The build names its one function. */
#include "work.h"

#ifndef ENTRY
#define ENTRY entry
#endif

long ENTRY(void)
{
    sgx_enclave_id_t eid = open_enclave();
    long sum = work(eid);
    OK(sgx_destroy_enclave(eid));
    return sum;
}
