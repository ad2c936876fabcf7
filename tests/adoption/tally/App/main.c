#include <stdio.h>

#include "Tally_u.h"
#include "sgx_urts.h"

void say(const char *text)
{
    puts(text);
}

static void add_all(sgx_enclave_id_t eid)
{
    for (int i = 1; i <= 100; i++) {
        tally_add(eid, i);
    }
}

int main(int argc, char **argv)
{
    sgx_enclave_id_t eid = 0;
    tally_t tally = {0, 0};
    if (argc != 2 || sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL) != SGX_SUCCESS) {
        return 1;
    }
    add_all(eid);
    tally_read(eid, &tally);
    printf("%ld amounts make %ld\n", tally.count, tally.sum);
    return sgx_destroy_enclave(eid) != SGX_SUCCESS;
}
