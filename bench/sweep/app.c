/* app ENCLAVE prints the mean time of an ECall that touches each page of 48 MiB. A median would
 * leave out the few sweeps that a sample of the working set slows. */
#include "../timing.h"
#include "sweep_u.h"

enum { SWEEPS = 10000 };

int main(int argc, char **argv)
{
    sgx_enclave_id_t eid;
    if (argc != 2) {
        return 2;
    }
    check(sgx_create_enclave(argv[1], 1, NULL, NULL, &eid, NULL));
    check(sweep(eid));
    double start = now();
    for (int i = 0; i < SWEEPS; i++) {
        check(sweep(eid));
    }
    printf("sweep %.1f\n", (now() - start) / SWEEPS);
    return 0;
}
