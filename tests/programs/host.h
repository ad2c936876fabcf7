/* What every test program's untrusted side needs. */
#ifndef TESTS_HOST_H
#define TESTS_HOST_H

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sgx_urts.h"

#define OK(call) require((call) == SGX_SUCCESS, #call)
#define REQUIRE(condition) require(condition, #condition)

static inline void require(int holds, const char *text)
{
    if (!holds) {
        fprintf(stderr, "failed: %s\n", text);
        exit(70);
    }
}

/* Loads the enclave that lies beside the program. */
static inline sgx_enclave_id_t open_enclave(void)
{
    static const char name[] = "enclave.signed.so";
    char path[PATH_MAX + sizeof name] = "";
    sgx_enclave_id_t eid = 0;
    REQUIRE(readlink("/proc/self/exe", path, PATH_MAX) > 0);
    memcpy(strrchr(path, '/') + 1, name, sizeof name);
    OK(sgx_create_enclave(path, 1, NULL, NULL, &eid, NULL));
    return eid;
}

/* One fact for the test to check. */
static inline void show(const char *name, long long value)
{
    printf("%s %lld\n", name, value);
}

#endif
