/* What every host file can use. */
#ifndef PRELUDE_H
#define PRELUDE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sgx_urts.h"
#include "shared.h"

enum { KEY_COUNT = 64 };

#define CHECK(call)                                          \
    do {                                                     \
        sgx_status_t checked = (call);                       \
        if (checked != SGX_SUCCESS) {                        \
            printf("enclave error %#x\n", (unsigned)checked); \
            exit(4);                                         \
        }                                                    \
    } while (0)

static inline void check(sgx_status_t status)
{
    if (status != SGX_SUCCESS) {
        printf("enclave error %#x\n", (unsigned)status);
        exit(3);
    }
}

/* For system calls that have no reason to fail. */
static inline void require(int holds)
{
    if (!holds) {
        perror("a system call failed");
        _exit(9);
    }
}

static inline void show(const char *label, uint64_t value)
{
    printf("%s %llx\n", label, (unsigned long long)value);
}

static inline uint64_t read_input(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

static inline void create_enclave(const char *folder, const char *file, sgx_enclave_id_t *id)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    check(sgx_create_enclave(path, 1, NULL, NULL, id, NULL));
}

#endif
