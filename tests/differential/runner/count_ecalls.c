/* Counts the ECalls that reach the uRTS. It is preloaded behind callfold's own library, so a call
 * that is answered from a cache, queued or bundled does not get here. The count is in a mapped file,
 * which outlasts fork, exec and a crash. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t *count;
static int (*real_ecall)(uint64_t, int, const void *, void *);

__attribute__((constructor)) static void start_counting(void)
{
    int file = open(getenv("ECALL_COUNT_FILE"), O_RDWR);
    count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    real_ecall = dlsym(RTLD_NEXT, "sgx_ecall");
}

int sgx_ecall(uint64_t id, int index, const void *ocalls, void *arguments)
{
    int status = real_ecall(id, index, ocalls, arguments);
    /* How many calls a thread makes to a lost enclave depends on the schedule. */
    __atomic_fetch_add(count, status == 0, __ATOMIC_RELAXED);
    return status;
}
