"""The engine's own threads and locks must not show in how a program runs or ends."""

import re

import pytest

from helpers.folding_case import TABLE, TRACED, UNTRACED, Case
from helpers.support import needs_simulator

WORKER = r"""
    #include <pthread.h>

    static void *worker(void *unused)
    {
        long sum = 0;
        for (int i = 0; i < 300; i++) {
            int value, key = rand();
            check(put(eid, rand(), -1));
            check(put(eid, key, i));
            check(get(eid, &value, key));
            sum += value;
        }
        printf("%ld\n", sum);
        return NULL;
    }
"""


def with_threads(folder, app):
    """`put` is deferred, and `get` goes through a thread of the engine's."""
    case = Case(folder, **TABLE, build_options=["--ldflags", "-pthread"], app=WORKER + app)
    assert {"defer put", "switchless get"} <= case.on()
    return case


def test_a_process_whose_main_leaves_by_pthread_exit_ends_with_its_last_thread(tmp_path):
    app = """
        /* A thread of the engine's would keep the process alive. */
        static void work(int untraced)
        {
            pthread_t thread;
            pthread_create(&thread, NULL, worker, NULL);
            if (untraced) pthread_exit(NULL);
            pthread_join(thread, NULL);
        }
    """
    case = with_threads(tmp_path, app)
    case.expect(TRACED, "44850\n")
    case.expect(UNTRACED, "44850\n")
    took = case.transitions(UNTRACED)
    assert max(took.run, took.patched) < 600 < took.plain


CALLERS = {
    "main": "worker(NULL);",
    "another": "pthread_t t; pthread_create(&t, NULL, worker, NULL); pthread_join(t, NULL);",
}


@pytest.mark.parametrize("caller", CALLERS)
def test_an_exit_handler_may_make_ecalls_after_the_last_thread_has_ended(tmp_path, caller):
    app = r"""
        /* A thread that the engine started now would call `exit` again when it ends. */
        static void at_exit(void)
        {
            worker(NULL);
            sgx_destroy_enclave(eid);
            puts("closed");
        }

        static void work(int untraced)
        {
            MAKE_THE_CALLS
            if (untraced) {
                atexit(at_exit);
                pthread_exit(NULL);
            }
        }
    """
    case = with_threads(tmp_path, app.replace("MAKE_THE_CALLS", CALLERS[caller]))
    case.expect(TRACED, "44850\n")
    case.expect(UNTRACED, "44850\n44850\nclosed\n")


def test_an_exit_handler_may_make_ecalls_on_a_last_thread_that_has_made_none(tmp_path):
    app = r"""
        static void at_exit(void)
        {
            worker(NULL);
            sgx_destroy_enclave(eid);
        }

        static void *outlive(void *main_thread)
        {
            pthread_join((pthread_t)main_thread, NULL);
            return NULL;
        }

        static void work(int untraced)
        {
            pthread_t last;
            worker(NULL);
            if (untraced) {
                atexit(at_exit);
                pthread_create(&last, NULL, outlive, (void *)pthread_self());
                pthread_exit(NULL);
            }
        }
    """
    with_threads(tmp_path, app).expect(UNTRACED, "44850\n44850\n")


@needs_simulator  # on Intel's SDK, a handler that interrupts the enclave has no usable TLS
def test_a_signal_handler_may_make_an_ecall_in_the_middle_of_a_folded_one(tmp_path):
    case = Case(
        tmp_path,
        **TABLE,
        app=r"""
            #include <signal.h>
            #include <sys/time.h>

            static volatile sig_atomic_t ticks, wrong;

            /* It would wait for a lock that its own thread holds. It may be refused, as it may
             * without callfold, but not be given a wrong value. */
            static void tick(int number)
            {
                int value;
                if (get(eid, &value, 255) == SGX_SUCCESS && value != 77) wrong++;
                ticks++;
            }

            static void store_and_load(int key, int stored)
            {
                check(put(eid, key + 1, 0));
                check(put(eid, key, stored));
                for (int i = 0; i < 4; i++) {
                    int loaded;
                    check(get(eid, &loaded, key));
                    if (loaded != stored) wrong++;
                }
            }

            static void work(int untraced)
            {
                struct itimerval often = {{0, 500}, {0, 500}}, never = {{0, 0}, {0, 0}};
                check(put(eid, 255, 77));
                signal(SIGALRM, tick);
                if (untraced) setitimer(ITIMER_REAL, &often, NULL);
                for (int i = 0; i < 300 || ticks < 300 * untraced; i++) {
                    store_and_load(rand() % 200, i);
                }
                setitimer(ITIMER_REAL, &never, NULL);
                printf("%d wrong\n", wrong);
            }
        """,
    )
    case.expect(TRACED, "0 wrong\n")
    case.expect(UNTRACED, "0 wrong\n")
    assert {"defer put", "memoize get"} <= case.on()
    took = case.transitions(TRACED)
    assert max(took.run, took.patched) < 900 < took.plain


def test_a_hot_ocall_hands_back_the_errno_of_the_calling_thread(tmp_path):
    case = Case(
        tmp_path,
        edl="""
            trusted { public int count_errno(int which, int expected); };
            untrusted { void fail(int which); int succeed(void) propagate_errno; };
        """,
        enclave="""
            /* The host's errno comes in only with a later OCall, which a worker may run. */
            int count_errno(int which, int expected)
            {
                int result, count = 0;
                fail(which);
                for (int i = 0; i < 200; i++) {
                    succeed(&result);
                    count += errno == expected;
                }
                return count;
            }
        """,
        app=r"""
            void fail(int which) { usleep(30); which ? close(-1) : unlink("missing"); }
            static int successes;
            int succeed(void) { return ++successes; }

            static void work(int untraced)
            {
                int count, total = 0;
                for (int i = 0; i < 100; i++) {
                    int which = untraced && i % 2;
                    check(count_errno(eid, &count, which, which ? EBADF : ENOENT));
                    total += count;
                }
                printf("%d\n", total);
            }
        """,
    )
    assert any(re.match(r"switchless .*succeed", title) for title in case.on())
    case.expect(TRACED, "20000\n")
    case.expect(UNTRACED, "20000\n")
