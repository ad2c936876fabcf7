/* One case for each rule of folding. Each prints the same with a plan as without, but for counts.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "../host.h"
#include "engine_u.h"

static sgx_enclave_id_t eid;
static struct board board;
static int (*on_ocall)(int key);
static int option;

int host_answer(int key)
{
    return on_ocall ? on_ocall(key) : key + 1;
}

static void start(void)
{
    eid = open_enclave();
    if (!getenv("NO_BOARD")) { /* a replay cannot follow this pointer */
        OK(attach(eid, &board));
    }
}

static int read_key(int key)
{
    int value = 0;
    OK(get(eid, &value, key));
    return value;
}

static int write_key(int key, int value)
{
    int result = 99;
    OK(set(eid, &result, key, value));
    return result;
}

#include "alone.h"
#include "threads.h"

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {ALONE_CASES, THREAD_CASES, {NULL, NULL}};
    option = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    start();
    run_case(cases, argc, argv);
    return 0;
}
