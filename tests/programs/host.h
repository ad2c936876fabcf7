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

#ifndef IS_DEBUG_ENCLAVE
#define IS_DEBUG_ENCLAVE 1
#endif

/* Loads the enclave that lies beside the program. */
static inline sgx_enclave_id_t open_enclave(void)
{
    static const char name[] = "enclave.signed.so";
    char path[PATH_MAX + sizeof name] = "";
    sgx_enclave_id_t eid = 0;
    REQUIRE(readlink("/proc/self/exe", path, PATH_MAX) > 0);
    memcpy(strrchr(path, '/') + 1, name, sizeof name);
    OK(sgx_create_enclave(path, IS_DEBUG_ENCLAVE, NULL, NULL, &eid, NULL));
    return eid;
}

/* One fact for the test to check. */
static inline void show(const char *name, long long value)
{
    printf("%s %lld\n", name, value);
}

struct named_case {
    const char *name;
    void (*run)(void);
};

// clang-format off
#define CASE(function) {#function, function}
// clang-format on

/* Runs the case that the first argument names. The list ends with a NULL name. */
static inline void run_case(const struct named_case *cases, int argc, char **argv)
{
    while (cases->name && (argc < 2 || strcmp(cases->name, argv[1]) != 0)) {
        cases++;
    }
    if (!cases->name) {
        fputs("no such case\n", stderr);
        exit(64);
    }
    cases->run();
}

#endif
