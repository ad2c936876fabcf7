/* Fills and empties a heap of 8 MiB. Both backends must print the same. */
#include "../host.h"
#include "heap_u.h"

enum { MIB = 1 << 20 };

int main(void)
{
    static char buffer[2 * MIB];
    sgx_enclave_id_t eid = open_enclave();
    int result;
    OK(churn(eid, &result, 20000));
    show("faults", result);
    OK(reserve(eid, &result, (size_t)7 * MIB));
    show("reserved", result);
    OK(can_allocate(eid, &result, sizeof buffer));
    show("malloc_when_full", result);
    show("bridge_when_full", take(eid, buffer, sizeof buffer));
    OK(release(eid));
    OK(can_allocate(eid, &result, sizeof buffer));
    show("malloc_afterwards", result);
    show("bridge_afterwards", take(eid, buffer, sizeof buffer));
    return 0;
}
