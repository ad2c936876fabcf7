"""A graph makes a loop's calls before the loop runs. These loops would notice."""

from helpers.folding_case import ABORTED, TRACED, UNTRACED, Case, lines
from helpers.support import needs_simulator

DIGEST = """
    static int sum_of(const char *bytes, size_t size)
    {
        int sum = 0;
        for (size_t i = 0; i < size; i++) sum += bytes[i];
        return sum;
    }
"""


def refilling(arguments, before=""):
    """Made ahead, each call would read `line` before its round has filled it."""
    return f"""
        static char line[16];

        static void work(int untraced)
        {{
            {before}
            for (int i = 0; i < 100 + 20 * untraced; i++) {{
                int sum;
                line[0] = i;
                check(digest(eid, &sum, {arguments}));
                printf("%d\\n", sum);
            }}
        }}
    """


def test_a_buffer_whose_address_is_passed_as_a_number_is_read_after_it_is_filled(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public int digest(uint64_t address, size_t size); };",
        enclave=DIGEST
        + "int digest(uint64_t at, size_t size) { return sum_of((char *)at, size); }",
        app=refilling("(uint64_t)line, sizeof line"),
    )
    case.expect(TRACED, lines(range(100)))
    case.expect(UNTRACED, lines(range(120)))
    assert "is the address of `line`, which changes" in case.why_not("bundle digest")
    assert "a pointer that may be the host's" in case.why_not("memoize digest")


def test_a_buffer_that_a_struct_points_to_is_read_after_it_is_filled(tmp_path):
    case = Case(
        tmp_path,
        files={"slice.h": "#pragma once\nstruct slice { const char *bytes; size_t size; };\n"},
        edl='include "slice.h" trusted { public int digest([in] const struct slice *s); };',
        enclave=DIGEST + "int digest(const struct slice *s) { return sum_of(s->bytes, s->size); }",
        app=refilling("&slice", before="const struct slice slice = {line, sizeof line};"),
    )
    case.expect(TRACED, lines(range(100)))
    case.expect(UNTRACED, lines(range(120)))
    assert "holds a pointer that the enclave may follow" in case.why_not("bundle digest")
    assert "a pointer that may be the host's" in case.why_not("memoize digest")


@needs_simulator
def test_what_a_loop_printed_before_the_enclave_aborted_is_not_lost(tmp_path):
    case = Case(
        tmp_path,
        edl="trusted { public int add(int x); };",
        enclave="""
            static int total;
            int add(int x) { if (x == 150) abort(); return total += x; }
        """,
        app=r"""
            /* A graph would reach round 150 before the first line is printed. */
            static void work(int untraced)
            {
                for (int i = 0; i < 100 + 100 * untraced; i++) {
                    int total;
                    check(add(eid, &total, i));
                    printf("%d\n", total);
                    fflush(stdout);
                }
            }
        """,
    )
    totals = [i * (i + 1) // 2 for i in range(150)]
    case.expect(TRACED, lines(totals[:100]))
    case.expect(UNTRACED, lines(totals), ABORTED)
    assert "always-returns:add: enclave.c:8: it calls abort" in case.why_not("bundle add")
