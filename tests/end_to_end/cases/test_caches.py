"""A cache repeats an answer. These calls do more than answer, but not in the traced run."""

import pytest

from helpers.folding_case import TRACED, UNTRACED, Case, lines


def test_a_cached_call_logs_by_ocall_each_time(tmp_path):
    case = Case(
        tmp_path,
        files={"hints.toml": "[calls.port_of]\nreads = []\nwrites = []\n"},
        edl="trusted { public int port_of(int id); }; untrusted { void warn_of(int id); };",
        enclave="int port_of(int id) { if (id < 10) return 8000 + id; warn_of(id); return 0; }",
        app=r"""
            void warn_of(int id) { printf("bad id %d\n", id); }

            static int next_id(int ids) { static int turn; return turn++ % ids; }

            /* The hints allow a cache, and no traced id is bad. */
            static void work(int untraced)
            {
                long sum = 0;
                for (int i = 0; i < 330; i++) {
                    int port;
                    check(port_of(eid, &port, next_id(10 + untraced)));
                    sum += port;
                }
                printf("%ld\n", sum);
            }
        """,
    )
    case.expect(TRACED, "2641485\n")
    case.expect(UNTRACED, 30 * "bad id 10\n" + "2401350\n")
    assert case.transitions(UNTRACED) == (330, 10 + 30, 10 + 30)


def test_a_failure_for_lack_of_memory_does_not_outlive_the_lack(tmp_path):
    case = Case(
        tmp_path,
        build_options=["--heap-mib", 2],
        edl="trusted { public int set_ballast(int on); public int checksum(int pages); };",
        enclave="""
            enum { MOST_OF_THE_HEAP = 1400 << 10 };
            int checksum(int pages)
            {
                unsigned char *scratch = malloc(MOST_OF_THE_HEAP);
                if (!scratch) return -1;
                int sum = 0;
                for (int i = 0; i < pages; i++) scratch[i << 12] = i;
                for (int i = 0; i < pages; i++) sum += scratch[i << 12];
                free(scratch);
                return sum;
            }

            static void *ballast; /* which `checksum` never reads */
            int set_ballast(int on)
            {
                free(ballast);
                ballast = on ? malloc(MOST_OF_THE_HEAP) : NULL;
                return ballast != NULL;
            }
        """,
        app=r"""
            static void work(int untraced)
            {
                int sum, is_on;
                check(set_ballast(eid, &is_on, untraced));
                for (int i = 0; i < 100; i++) {
                    check(checksum(eid, &sum, 10));
                    printf("%d\n", sum);
                    if (sum < 0) check(set_ballast(eid, &is_on, 0));
                }
            }
        """,
    )
    case.expect(TRACED, lines(100 * [45]))
    case.expect(UNTRACED, lines([-1] + 99 * [45]))
    assert "it may fail for lack of memory" in case.why_not("memoize checksum")


@pytest.mark.parametrize(("aside", "is_cached"), [("", True), ("if (key) visits++;", False)])
def test_an_update_is_skipped_only_if_its_result_shows_that_it_wrote_nothing(
    aside, is_cached, tmp_path
):
    case = Case(
        tmp_path,
        edl="""
            trusted {
                public int catch_up(int key);
                public void put(int value);
                public int visited(void);
            };
        """,
        enclave=f"""
            static int wanted, actual, visits;
            void put(int value) {{ wanted = value; }}
            int visited(void) {{ return visits; }}
            int catch_up(int key)
            {{
                {aside}
                if (actual == wanted) return 0;
                actual++;
                return 4;
            }}
        """,
        app=r"""
            static void work(int untraced)
            {
                int total = 0, result;
                for (int i = 0; i < 100; i++) {
                    if (untraced && i == 50) {
                        check(put(eid, 3));
                    }
                    check(catch_up(eid, &result, untraced));
                    total += result;
                }
                check(visited(eid, &result));
                printf("%d\n%d\n", total, result);
            }
        """,
    )
    assert ("memoize catch_up" in case.on()) == is_cached
    case.expect(TRACED, lines([0, 0]))
    case.expect(UNTRACED, lines([12, 0 if is_cached else 100]))
