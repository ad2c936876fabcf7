/* Serves the enclave's files from memory. Runs each ECall that is named, 30 times. */
#include <stdbool.h>

#include "../host.h"
#include "storage_u.h"

enum { CALLS = 30, KEY = 100, LOG = 5 };

static sgx_enclave_id_t eid;
static int n_opened, n_reads, n_reads_since_open;
static bool destroys_in_ocall;

/* The key's descriptor differs every time, and the log's never. */
int host_open(const char *path)
{
    n_reads_since_open = 0;
    if (strcmp(path, "missing") == 0) {
        return -1;
    }
    return strcmp(path, "key") == 0 ? KEY + n_opened++ : LOG;
}

int host_size(int fd, long *size)
{
    *size = fd + n_opened++;
    return 0;
}

long host_seek(int fd, long offset)
{
    return fd < 0 ? -1 : offset;
}

long host_write(int fd, const void *data, size_t size)
{
    return fd < 0 || !data ? -1 : (long)size;
}

/* Only the key reads the same every time. */
long host_read(int fd, void *data, size_t size)
{
    memset(data, fd >= KEY ? ++n_reads_since_open : 1 + n_reads++ % 97, size);
    return (long)size;
}

int host_close(int fd)
{
    return fd < 0 ? -1 : 0;
}

int host_process(void)
{
    return 4711;
}

int host_clock(int which)
{
    return which + 1000 * ++n_reads;
}

void host_emit(int value)
{
    n_reads += value & 1;
}

void host_call_back(void)
{
    OK(destroys_in_ocall ? sgx_destroy_enclave(eid) : answer(eid));
}

int u_thread_set_event_ocall(int *error, size_t tcs)
{
    return *error = !tcs;
}

int u_thread_wait_event_ocall(int *error, size_t tcs)
{
    return *error = !tcs;
}

static void run(const char *name, int number)
{
    static const struct {
        const char *name;
        sgx_status_t (*ecall)(sgx_enclave_id_t, int *, int);
    } with_result[] = {{"save", save},     {"measure", measure}, {"receive", receive},
                       {"unlock", unlock}, {"append", append},   {"stamp", stamp}};
    int result = 0;
    for (size_t i = 0; i < sizeof with_result / sizeof *with_result; i++) {
        if (strcmp(name, with_result[i].name) == 0) {
            OK(with_result[i].ecall(eid, &result, with_result[i].ecall == receive ? 7 : number));
        }
    }
    if (strcmp(name, "square") == 0) {
        OK(square(eid, number));
    } else if (strcmp(name, "notify") == 0) {
        OK(notify(eid, number));
    } else if (strcmp(name, "descend") == 0) {
        OK(descend(eid));
    } else if (strcmp(name, "doze") == 0) {
        OK(wake(eid));
        OK(doze(eid));
    } else if (strcmp(name, "replace") == 0) {
        destroys_in_ocall = true;
        REQUIRE(descend(eid) == SGX_ERROR_ENCLAVE_LOST);
        eid = open_enclave();
    }
}

int main(int argc, char **argv)
{
    eid = open_enclave();
    for (int at = 1; at < argc; at++) {
        for (int i = 0; i < CALLS; i++) {
            run(argv[at], i);
        }
    }
    return 0;
}
