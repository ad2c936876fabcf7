/* What the untrusted side of every example needs. */
#ifndef EXAMPLES_HOST_H
#define EXAMPLES_HOST_H

#include <err.h>

#include "sgx_urts.h"

static inline void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        errx(1, "the enclave failed with %#x", status);
    }
}

static inline sgx_enclave_id_t open_enclave(const char *path)
{
    sgx_enclave_id_t eid = 0;
    sgx_status_t status = sgx_create_enclave(path, SGX_DEBUG_FLAG, NULL, NULL, &eid, NULL);
    if (status != SGX_SUCCESS) {
        errx(1, "cannot load the enclave %s: error %#x", path, status);
    }
    return eid;
}

#endif
