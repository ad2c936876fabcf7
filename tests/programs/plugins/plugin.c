/* A shared library that brings its own uRTS and enclave. */
#include "../host.h"
#include "plugins_u.h"

void host_apple(int n)
{
    (void)n;
}

void host_pear(int64_t grams)
{
    (void)grams;
}

void plugin_run(const char *enclave)
{
    sgx_enclave_id_t eid;
    OK(sgx_create_enclave(enclave, 1, NULL, NULL, &eid, NULL));
    OK(count_apples(eid, NULL, 3));
    OK(weigh_pears(eid, (int64_t[]){100, 150}));
}
