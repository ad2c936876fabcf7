/* A forked child shares the enclave with its parent, as on hardware. */
#include <signal.h>
#include <sys/wait.h>

#include "guards.h"

static int to_child[2], to_parent[2];

static void tell(const int *pipe_ends)
{
    REQUIRE(write(pipe_ends[1], "", 1) == 1);
}

static void await(const int *pipe_ends)
{
    char byte;
    REQUIRE(read(pipe_ends[0], &byte, 1) == 1);
}

/* The child leaves by _exit, which flushes nothing. */
static pid_t start(void (*child)(void))
{
    REQUIRE(!pipe(to_child) && !pipe(to_parent));
    pid_t pid = fork();
    if (!pid) {
        alarm(120);
        child();
        _exit(0);
    }
    return pid;
}

static void expect_success(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid && status == 0);
}

static void expect_folding(void)
{
    get(2);
    uint64_t before = crossings;
    for (int i = 0; i < 10; i++) {
        OK(cell_set(eid, 3, i));
        get(2);
    }
    REQUIRE(get(3) == 9 && crossings == before + 1);
}

static void take_turns(void)
{
    for (int64_t i = 0; i < 20; i += 2) {
        await(to_child);
        REQUIRE(get(1) == i && get(1) == i);
        OK(cell_set(eid, 1, i + 1));
        tell(to_parent);
    }
}

static void lead_turns(pid_t pid)
{
    for (int64_t i = 0; i < 20; i += 2) {
        OK(cell_set(eid, 1, i));
        REQUIRE(i % 4 || get(1) == i);
        tell(to_child);
        await(to_parent);
        REQUIRE(get(1) == i + 1);
    }
    expect_success(pid);
}

static void parent_and_child_see_each_others_calls(void)
{
    get(1);
    OK(cell_set(eid, 1, -1));
    lead_turns(start(take_turns));
    expect_folding();
}

static void they_do_so_if_the_fork_precedes_the_first_call(void)
{
    lead_turns(start(take_turns));
    expect_folding();
}

static void ask_often(void)
{
    for (int i = 0; i < 10; i++) {
        REQUIRE(get(1) == 5);
    }
    REQUIRE(crossings == 1);
}

static void a_child_has_its_caches_while_the_parent_waits(void)
{
    get(1);
    OK(cell_set(eid, 1, 5));
    hotcall_gate_flush(&guards_gate);
    crossings = 0;
    expect_success(start(ask_often));
}

static void a_daemon_is_folded_once_its_parent_has_gone(void)
{
    get(1);
    pid_t parent = getpid();
    if (fork()) {
        _exit(0);
    }
    alarm(120);
    while (getppid() == parent) {
        usleep(1000);
    }
    expect_folding();
}

static void die(void)
{
    raise(SIGKILL);
}

static void die_in_a_call(void)
{
    uint32_t cell;
    in_ocall = die;
    chosen_set(eid, &cell, 4);
}

static void a_child_that_is_killed_in_a_call_leaves_no_stale_answer(void)
{
    OK(cell_set(eid, 0, 1));
    REQUIRE(get(1) == 0);
    pid_t pid = start(die_in_a_call);
    REQUIRE(waitpid(pid, NULL, 0) == pid && get(1) == 4);
    get(2);
    expect_folding();
}

const struct named_case process_cases[] = {
    CASE(parent_and_child_see_each_others_calls),
    CASE(they_do_so_if_the_fork_precedes_the_first_call),
    CASE(a_child_has_its_caches_while_the_parent_waits),
    CASE(a_daemon_is_folded_once_its_parent_has_gone),
    CASE(a_child_that_is_killed_in_a_call_leaves_no_stale_answer),
    {NULL, NULL},
};
