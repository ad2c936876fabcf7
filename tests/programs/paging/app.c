/* app CASE [KIB]: each case has a known working set, or a known number of page faults. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../host.h"
#include "paging_u.h"

enum { PAGE = 4096, RESERVED = 48 << 20, HUGE_PAGE = 2 << 20, COLLAPSE = 25 /* MADV_COLLAPSE */ };

static sgx_enclave_id_t eid;
static uint64_t block;
static size_t bytes;

static sgx_enclave_id_t open_with_block(void)
{
    sgx_enclave_id_t opened = open_enclave();
    OK(reserve(opened, &block, RESERVED));
    REQUIRE(block != 0);
    return opened;
}

static char *fresh_pages(size_t pages)
{
    void *memory =
        mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

/* The host touches memory too, which is no part of the enclave's working set. */
static void once(void)
{
    memset(fresh_pages(4096), 1, (size_t)4096 * PAGE);
    OK(sweep(eid, bytes));
}

static void destroyed(void)
{
    once();
    OK(sgx_destroy_enclave(eid));
}

static void two_enclaves(void)
{
    sgx_enclave_id_t second = open_with_block();
    OK(sweep(eid, bytes));
    OK(sweep(second, 2 * bytes));
}

static void in_turn(void)
{
    destroyed();
    OK(sweep(open_with_block(), 2 * bytes));
}

static void child_after(void (*prepare)(void))
{
    int status;
    pid_t child = fork();
    if (!child) {
        prepare();
        OK(sweep(eid, 2 * bytes));
        exit(0);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void keep(void)
{
}

static void reopen(void)
{
    eid = open_with_block();
}

static void shared_with_child(void)
{
    OK(sweep(eid, bytes));
    child_after(keep);
}

static void own_in_child(void)
{
    OK(sweep(eid, bytes));
    child_after(reopen);
}

static void huge(void)
{
    uintptr_t start = (block + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    OK(sweep(eid, RESERVED));
    prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
    show("collapsed", madvise((void *)start, HUGE_PAGE, COLLAPSE) == 0);
}

/* It sweeps without a pause, so its pages stay in the TLB. At an `f` on its input it forks, and any
 * other byte halves the pages. */
static void serve(void)
{
    char byte;
    puts("ready");
    fflush(stdout);
    for (;;) {
        for (int i = 0; i < 64; i++) {
            OK(sweep(eid, bytes));
        }
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0) {
            if (read(STDIN_FILENO, &byte, 1) != 1) {
                return;
            }
            if (byte == 'f') {
                child_after(reopen);
                puts("forked");
                fflush(stdout);
            } else {
                bytes /= 2;
            }
        }
    }
}

static void undumpable(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    OK(sweep(open_with_block(), bytes));
}

void fault_outside(size_t pages)
{
    memset(fresh_pages(pages), 1, pages * PAGE);
    OK(fault_nested(eid, fresh_pages(30), 30));
}

static void faults(void)
{
    for (int i = 0; i < 10; i++) {
        OK(fault(eid, fresh_pages(100), 100, 500));
    }
    for (int i = 0; i < 20000; i++) {
        OK(sweep(eid, PAGE));
    }
}

static void *release(void *flag)
{
    while (!__atomic_load_n((int *)flag, __ATOMIC_SEQ_CST)) {
        sched_yield();
    }
    __atomic_store_n((int *)flag, 2, __ATOMIC_SEQ_CST);
    return NULL;
}

/* On one processor, the ECall can end only after the other thread has preempted it. */
static void preempted(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    for (int i = 0; i < 5; i++) {
        pthread_t other;
        int flag = 0;
        REQUIRE(pthread_create(&other, NULL, release, &flag) == 0);
        OK(wait_for(eid, &flag));
        pthread_join(other, NULL);
    }
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(once),         CASE(destroyed), CASE(two_enclaves), CASE(in_turn),
        CASE(own_in_child), CASE(huge),      CASE(serve),        CASE(shared_with_child),
        CASE(undumpable),   CASE(faults),    CASE(preempted),    {NULL, NULL},
    };
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* The known figures are for small pages. */
    bytes = argc > 2 ? strtoul(argv[2], NULL, 10) << 10 : 0;
    eid = open_with_block();
    run_case(cases, argc, argv);
    return 0;
}
