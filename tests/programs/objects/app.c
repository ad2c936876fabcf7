/* A child adds to the enclave's C++ objects and exits, and then the parent reads them. */
#include <sys/wait.h>

#include "../host.h"
#include "objects_u.h"

int main(void)
{
    sgx_enclave_id_t eid = open_enclave();
    size_t length = 0;
    OK(append(eid, &length, "twenty letters, this"));
    if (fork() == 0) {
        exit((int)append(eid, &length, "and twenty more here"));
    }
    wait(NULL);
    OK(append(eid, &length, ""));
    show("length", (long long)length);
    return (int)sgx_destroy_enclave(eid);
}
