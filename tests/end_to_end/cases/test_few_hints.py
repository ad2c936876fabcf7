"""A line of hints need say only what the source cannot. The source supplies the rest."""

import pytest

from helpers.folding_case import TRACED, UNTRACED, Case, lines


def test_a_list_in_an_uncleared_buffer_leads_to_getters_that_clear_their_output(tmp_path):
    case = Case(
        tmp_path,
        edl="""
            trusted {
                public int collect(int first, int n, [user_check] int *ids);
                public void expand(int id, [user_check] int *bits);
            };
        """,
        enclave="""
            int collect(int first, int n, int *ids)
            {
                for (int i = 0; i < n; i++) ids[i] = first + i;
                return n;
            }
            void expand(int id, int *bits) { memset(bits, 0, 2 * sizeof *bits); bits[1] |= id; }
        """,
        app=r"""
            static void work(int untraced)
            {
                for (int n = 20; n < 24 + untraced; n++) {
                    int ids[32], found, bits[2], sum = 0;
                    memset(ids, 7, sizeof ids);
                    check(collect(eid, &found, 100 * n, n, ids));
                    for (int i = 0; i < found; i++) {
                        check(expand(eid, ids[i], bits));
                        sum += bits[0] + bits[1];
                    }
                    printf("%d\n", sum);
                }
            }
        """,
        files={
            "hints.toml": """
                calls.collect.pointers.ids = { role = "inout", count = 32 }
                calls.expand = { harmless = true, pointers.bits = { role = "out", count = 2 } }
            """
        },
    )
    sums = [sum(range(100 * n, 101 * n)) for n in range(20, 25)]
    assert "prefetch collect expand" in case.on()
    assert case.transitions(TRACED).run == 4
    case.expect(UNTRACED, lines(sums))


@pytest.mark.parametrize("undoing", ["limit = 0;", "memset(&limit, 0, 1);", "step = 2;"])
def test_the_source_says_which_other_calls_undo_an_idempotent_one(undoing, tmp_path):
    case = Case(
        tmp_path,
        edl="""
            trusted {
                public int set_limit(int value);
                public int count(void);
                public void reset(void);
                public int get_limit(void);
            };
        """,
        enclave=f"""
            static int limit, calls, step = 1;
            int set_limit(int value) {{ return limit = value * step; }}
            int count(void) {{ return ++calls; }}
            void reset(void) {{ {undoing} }}
            int get_limit(void) {{ return limit; }}
        """,
        app=r"""
            static void work(int untraced)
            {
                int result;
                for (int i = 0; i < 100; i++) {
                    if (untraced && i == 50) {
                        check(reset(eid));
                    }
                    check(set_limit(eid, &result, 9));
                    check(count(eid, &result));
                }
                check(get_limit(eid, &result));
                printf("%d\n", result);
            }
        """,
        files={
            "hints.toml": """
                calls.set_limit = { reads = ["step"], writes = ["limit"], idempotent = true }
            """
        },
    )
    assert "memoize set_limit" in case.on()
    assert case.tally(case.plain_command, TRACED) == [201, 102]
    case.expect(UNTRACED, lines([18 if "step" in undoing else 9]))
