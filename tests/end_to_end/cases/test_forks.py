"""A child shares its parent's enclave, however libc makes it."""

import pytest

from helpers.folding_case import TABLE, UNTRACED, Case
from helpers.support import needs_simulator

CHILDREN = {
    "_Fork": "if (!_Fork()) _exit(in_child(NULL));",
    "clone": "static char stack[1 << 20]; clone(in_child, stack + sizeof stack, SIGCHLD, NULL);",
}


@needs_simulator  # in Intel's simulation, the child loses the enclave
@pytest.mark.parametrize("way", CHILDREN)
def test_a_child_that_skips_the_fork_handlers_shares_queue_and_caches_rightly(tmp_path, way):
    app = r"""
        #include <signal.h>
        #include <sys/wait.h>
        pid_t _Fork(void);
        int clone(int (*function)(void *), void *stack, int flags, void *argument, ...);

        static int show(int key)
        {
            int value;
            check(get(eid, &value, key));
            return dprintf(1, "%d\n", value) < 0;
        }

        static int in_child(void *unused)
        {
            check(put(eid, 1, 3));
            return show(2) + (unused != NULL);
        }

        static void work(int untraced)
        {
            for (int i = 0, value; i < 300; i++) {
                for (int n = 0; i % 10 == 0 && n < 3; n++) check(put(eid, 2, rand()));
                check(get(eid, &value, 1));
            }
            if (untraced) {
                check(put(eid, 2, 7));
                MAKE_THE_CHILD
                wait(NULL);
                show(1);
                check(put(eid, 1, 0));
                show(1); /* which is now in the cache */
                MAKE_THE_CHILD
                wait(NULL);
                show(1);
            }
        }
    """
    case = Case(tmp_path, **TABLE, app=app.replace("MAKE_THE_CHILD", f"{{ {CHILDREN[way]} }}"))
    assert {"defer put", "memoize get"} <= case.on()
    case.expect(UNTRACED, "7\n3\n0\n7\n3\n")


@needs_simulator
def test_no_worker_takes_the_tcs_that_another_process_needs(tmp_path):
    app = r"""
        #include <sys/stat.h>
        #include <sys/wait.h>

        static void call(void)
        {
            for (int i = 0, value; i < 3000; i++) {
                check(put(eid, rand(), i));
                check(get(eid, &value, rand()));
            }
        }

        static void work(int untraced)
        {
            call();
            for (int round = 0, status; untraced && round < 10; round++) {
                if (!fork()) {
                    call();
                    /* A worker would keep its TCS. This folder has a link for each thread. */
                    struct stat threads;
                    _exit(stat("/proc/self/task", &threads) || threads.st_nlink != 2 + 1);
                }
                wait(&status);
                call();
                dprintf(1, "%d", status);
            }
        }
    """
    case = Case(tmp_path, **TABLE, app=app, build_options=["--threads", "1"])
    assert "switchless get" in case.on()
    case.expect(UNTRACED, "0" * 10)
