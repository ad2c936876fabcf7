/* Runs each case of a program, or just one: app ENCLAVE ROUNDS SALT [CASE]. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "e_u.h"
#include "sgx_urts.h"

static sgx_enclave_id_t eid;
static int salt; /* 0 in the trace */

struct named_case {
    const char *name;
    long (*run)(int n);
};

static int run_cases(const struct named_case *cases, char **arguments)
{
    if (sgx_create_enclave(arguments[1], 1, NULL, NULL, &eid, NULL) != SGX_SUCCESS) {
        return 1;
    }
    salt = atoi(arguments[3]);
    for (; cases->name; cases++) {
        if (!arguments[4] || !strcmp(arguments[4], cases->name)) {
            printf("%s %ld\n", cases->name, cases->run(atoi(arguments[2])));
        }
    }
    return sgx_destroy_enclave(eid) != SGX_SUCCESS;
}
