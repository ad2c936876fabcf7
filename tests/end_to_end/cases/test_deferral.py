"""A deferred call reports success before it has run. These programs would notice."""

import pytest

from helpers.folding_case import ABORTED, TRACED, UNTRACED, Case, lines
from helpers.support import needs_simulator


@needs_simulator
def test_a_call_that_aborts_the_enclave_is_not_acknowledged(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public void push(int value); public int top(void); };",
        enclave="""
            static int stack[128], depth;
            void push(int value) { if (depth == 128) abort(); stack[depth++] = value; }
            int top(void) { return stack[(depth - 1) & 127]; }
        """,
        app=r"""
            /* Queued, all 200 pushes would be reported as stored. */
            static void work(int untraced)
            {
                for (int i = 0; i < 100 + 100 * untraced; i++) {
                    check(push(eid, i));
                    printf("%d\n", i);
                    fflush(stdout);
                }
            }
        """,
    )
    case.expect(TRACED, lines(range(100)))
    case.expect(UNTRACED, lines(range(128)), ABORTED)
    assert "always-returns:push: enclave.c:8: it calls abort" in case.why_not("defer push")


def test_a_program_hears_that_the_bridge_has_no_room_for_its_buffer(tmp_path):
    case = Case(
        tmp_path,
        build_options=["--heap-mib", 2],
        edl="""
            trusted {
                public int reserve(size_t size);
                public void absorb([in, size=size] const uint8_t *bytes, size_t size);
                public int absorbed(void);
            };
        """,
        enclave="""
            void *pool;
            static unsigned total;
            int reserve(size_t size) { return (pool = malloc(size)) != NULL; }
            void absorb(const uint8_t *bytes, size_t size) { total += size; }
            int absorbed(void) { return total; }
        """,
        app=r"""
            static uint8_t data[768 << 10];

            /* A queued call would fail too late for this retry. */
            static void feed(const uint8_t *bytes, size_t size)
            {
                sgx_status_t status = absorb(eid, bytes, size);
                if (status != SGX_ERROR_OUT_OF_MEMORY) {
                    check(status);
                    return;
                }
                printf("splitting %zu\n", size);
                for (size_t sent = 0; sent < size; sent += 32 << 10) {
                    check(absorb(eid, bytes + sent, 32 << 10));
                }
            }

            static void work(int untraced)
            {
                int result;
                check(reserve(eid, &result, 1400 << 10));
                for (int i = 0; i < 200; i++) {
                    feed(data, untraced && i == 9 ? sizeof data : 64);
                }
                check(absorbed(eid, &result));
                printf("%d bytes\n", result);
            }
        """,
    )
    case.expect(TRACED, "12800 bytes\n")
    case.expect(UNTRACED, "splitting 786432\n799168 bytes\n")
    assert "defer absorb" in case.on()
    took = case.transitions(UNTRACED)
    assert max(took.run, took.patched) < 100 < took.plain


def test_an_event_loop_in_the_enclave_sees_a_setter_that_has_returned(tmp_path):
    case = Case(
        tmp_path,
        build_options=["--ldflags", "-pthread"],
        edl="""
            trusted { public void set_rate(int rate); public void serve(void); };
            untrusted { int next_request(void); void reply(int price); };
        """,
        enclave="""
            static int rate;
            void set_rate(int new_rate) { rate = new_rate; }
            void serve(void)
            {
                int amount;
                while (next_request(&amount) == SGX_SUCCESS && amount >= 0) reply(amount * rate);
            }
        """,
        app=r"""
            #include <pthread.h>

            static int requests[2], replies[2];

            static int receive(int *pipe) { int x; return read(pipe[0], &x, 4) == 4 ? x : -1; }
            static void post(int *pipe, int x) { if (write(pipe[1], &x, 4) != 4) exit(4); }
            static int ask(int amount) { post(requests, amount); return receive(replies); }
            int next_request(void) { return receive(requests); }
            void reply(int price) { post(replies, price); }
            static void *server(void *unused) { check(serve(eid)); return NULL; }

            /* `serve` is in the enclave all along, so no ECall would take a queue there. */
            static void work(int untraced)
            {
                pthread_t thread;
                long sum = 0;
                if (pipe(requests) || pipe(replies)) exit(4);
                pthread_create(&thread, NULL, server, NULL);
                ask(0);
                for (int rate = 1; rate <= 200 + 100 * untraced; rate++) {
                    check(set_rate(eid, rate));
                    sum += ask(10);
                }
                close(requests[1]);
                pthread_join(thread, NULL);
                printf("%ld\n", sum);
            }
        """,
    )
    case.expect(TRACED, "201000\n")
    case.expect(UNTRACED, "451500\n")
    assert "serve is nearly always in the enclave" in case.why_not("defer set_rate")


NAMING = {
    "edl": "trusted { public void name(int key, [user_check] const char *text); };",
    "enclave": """
        static char *names[256];
        void name(int key, const char *text)
        {
            free(names[key & 255]);
            names[key & 255] = NULL;
            if (text && (!*text || !(names[key & 255] = malloc(strlen(text))))) abort();
        }
    """,
    "app": r"""
        static void work(int untraced)
        {
            for (int i = 0; i < 100; i++) {
                check(name(eid, i, untraced && i == 50 ? "" : NULL));
                printf("%d\n", i);
                fflush(stdout);
            }
        }
    """,
}


@needs_simulator
@pytest.mark.parametrize("hints", [(), ("--add-hint", 'calls.name.pointers.text = "string"')])
def test_a_call_that_fails_only_for_a_pointer_is_queued_while_that_is_null(hints, tmp_path):
    case = Case(tmp_path, **NAMING)
    case.advice = case.suggest(*hints)
    assert "defer name" in case.on()
    assert case.tally(case.plain_command, TRACED)[1] < 5
    case.expect(TRACED, lines(range(100)))
    case.expect(UNTRACED, lines(range(50)), ABORTED)


@needs_simulator
def test_a_call_that_only_stores_a_pointer_is_queued_ahead_of_one_that_follows_it(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public void watch([user_check] int *cell); public int peek(void); };",
        enclave="""
            static int *watched;
            void watch(int *cell) { watched = cell; }
            int peek(void) { return *watched; }
        """,
        app=r"""
            static void work(int untraced)
            {
                static int cells[100];
                for (int i = 0, seen; i < 100; i++) {
                    check(watch(eid, &cells[i]));
                    cells[i] = i;
                    if (untraced) {
                        check(peek(eid, &seen));
                        printf("%d\n", seen);
                    }
                }
            }
        """,
    )
    assert "defer watch" in case.on()
    case.expect(TRACED, "")
    case.expect(UNTRACED, lines(range(100)))
