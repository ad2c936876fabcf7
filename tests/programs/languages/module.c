#include "module.h"

#include "languages_u.h"
#include "sgx_urts.h"

static sgx_enclave_id_t eid;

unsigned long module_open(const char *enclave)
{
    if (sgx_create_enclave(enclave, 1, NULL, NULL, &eid, NULL)) {
        abort();
    }
    return eid;
}

int module_get(int key)
{
    int value = 0;
    get(eid, &value, key);
    return value;
}

void module_put(int key, int value)
{
    if (put(eid, key, value)) {
        abort();
    }
}

int module_swap(int key, int other)
{
    int value = module_get(key); // swaps
    module_put(key, module_get(other));
    module_put(other, value);
    return value;
}

int module_weigh_all(int count)
{
    int sum = 0;
    for (int key = 0; key < count; key++) { // weighs all
        int weight = 0;
        weigh(eid, &weight, key);
        sum += weight;
    }
    return sum;
}
