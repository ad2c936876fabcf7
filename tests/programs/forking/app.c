/* Each case forks with an enclave of two TCS slots, and prints what the processes then see. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../host.h"
#include "forking_u.h"

enum { ROUNDS = 3000 };

static sgx_enclave_id_t eid;
static void (*act)(void);
static int to_parent[2], to_child[2];
static pid_t child;

void host_act(void)
{
    act();
}

static int added(int amount)
{
    int total = 0;
    OK(add(eid, &total, amount));
    return total;
}

static void tell(const int *pipe)
{
    REQUIRE(write(pipe[1], "", 1) == 1);
}

static void hear(const int *pipe)
{
    char byte;
    REQUIRE(read(pipe[0], &byte, 1) == 1);
}

static void start(void (*body)(void))
{
    child = fork();
    if (child == 0) {
        body();
        exit(0);
    }
}

static int finish(void)
{
    int status = -1;
    REQUIRE(wait(&status) > 0);
    return status;
}

static void change_both(void)
{
    added(1);
    OK(add_on_heap(eid, NULL, 7));
}

/* The child makes the first call, so it runs the constructors too. */
static void state(void)
{
    int on_heap;
    start(change_both);
    show("child", finish());
    OK(add_on_heap(eid, &on_heap, 1));
    show("global", added(0));
    show("heap", on_heap);
}

static void add_many(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        added(1);
    }
}

static void locks(void)
{
    start(add_many);
    add_many();
    OK(await_total(eid, 100 + 2 * ROUNDS));
    show("child", finish());
    start(add_many);
    OK(await_total(eid, 100 + 3 * ROUNDS));
    show("total", added(0));
    REQUIRE(finish() == 0);
}

static void wait_for_parent(void)
{
    tell(to_parent);
    hear(to_child);
}

static void hold_tcs(void)
{
    int intact = 0;
    act = wait_for_parent;
    OK(call_host(eid, &intact));
    REQUIRE(intact);
}

static void slots(void)
{
    for (int i = 0; i < 2; i++) {
        start(hold_tcs);
        hear(to_parent);
    }
    show("while_held", add(eid, NULL, 1));
    tell(to_child);
    tell(to_child);
    int first = finish();
    show("children", first | finish());
    show("afterwards", added(1));
}

static void *hold_tcs_in_thread(void *unused)
{
    hold_tcs();
    return unused;
}

/* The child later runs on the stack that another thread of its parent was using at the fork. */
static void busy_thread(void)
{
    pthread_t thread;
    int go_on[2];
    REQUIRE(pipe(go_on) == 0 && pthread_create(&thread, NULL, hold_tcs_in_thread, NULL) == 0);
    hear(to_parent);
    if (fork() == 0) {
        hear(go_on);
        change_both();
        _exit(0);
    }
    tell(to_child);
    pthread_join(thread, NULL);
    tell(go_on);
    show("child", finish());
    show("global", added(0));
}

static void destroy(void)
{
    OK(sgx_destroy_enclave(eid));
}

static void outlive_parent(void)
{
    hear(to_child);
    REQUIRE(added(1) == 101);
    destroy();
}

static void die(void)
{
    raise(SIGKILL);
}

static void destructors(void)
{
    int *count = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    OK(report_end_to(eid, count));
    start(destroy);
    REQUIRE(finish() == 0);
    start(die);
    finish();
    start(outlive_parent);
    destroy();
    show("parent_afterwards", add(eid, NULL, 1));
    show("before_the_last", *count);
    tell(to_child);
    show("child", finish());
    show("after_the_last", *count);
}

static void fork_and_leave(void)
{
    for (int way = 0; way < 3; way++) {
        if (fork() == 0) {
            hear(to_child); /* by then the parent has used the stack for other calls */
            if (way == 0) {
                execlp("true", "true", NULL);
            } else if (way == 1) {
                exit(add(eid, NULL, 1) != SGX_ERROR_ECALL_NOT_ALLOWED);
            }
            _exit(0);
        }
    }
}

static void in_ocall(void)
{
    int intact = 0, statuses = 0;
    act = fork_and_leave;
    OK(call_host(eid, &intact));
    change_both();
    for (int i = 0; i < 3; i++) {
        tell(to_child);
        statuses |= finish();
    }
    show("intact", intact);
    show("children", statuses);
    show("global", added(0));
}

static void become_daemon(void)
{
    REQUIRE(daemon(1, 1) == 0);
}

static void daemon_in_ocall(void)
{
    int intact = 0;
    act = become_daemon;
    OK(call_host(eid, &intact));
    show("intact", intact);
    show("global", added(1));
}

static void fork_and_return(void)
{
    child = fork();
    if (child == 0) {
        hear(to_child);
    }
}

static void returning_twice(void)
{
    act = fork_and_return;
    sgx_status_t status = call_host(eid, NULL);
    show(child ? "first" : "second", status);
    if (child) {
        tell(to_child);
        finish();
        show("afterwards", add(eid, NULL, 1));
    }
}

static void abort_inside(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    give_up(eid);
}

static void let_child_abort(void)
{
    hear(to_parent);
    tell(to_child);
    show("signalled", WIFSIGNALED(finish()));
}

static void wait_and_abort(void)
{
    wait_for_parent();
    abort_inside();
}

static void crash(void)
{
    start(wait_and_abort);
    act = let_child_abort;
    show("in_flight", call_host(eid, NULL));
    show("afterwards", add(eid, NULL, 1));
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(state),           CASE(locks),    CASE(slots), CASE(busy_thread),
        CASE(destructors),     CASE(in_ocall), CASE(crash), CASE(daemon_in_ocall),
        CASE(returning_twice), {NULL, NULL},
    };
    setvbuf(stdout, NULL, _IONBF, 0);
    REQUIRE(pipe(to_parent) == 0 && pipe(to_child) == 0);
    eid = open_enclave();
    run_case(cases, argc, argv);
    return 0;
}
