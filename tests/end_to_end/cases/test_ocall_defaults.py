"""What is done to OCalls with default settings, and to the ECalls that make them."""

import re

import pytest

from helpers.folding_case import ABORTED, TRACED, UNTRACED, KeptSourceCase, lines
from helpers.support import callfold, callfold_json, needs_simulator

LOG_EDL = """
    trusted { public void add(int key); public int total(void); };
    untrusted { void note([in, string] const char *text, int number); };
"""
ADDER = """
    static int sum;
    void add(int key)
    {
        note("adding", key);
        sum += key & 255;
        if (key % 4 == 0) note("sum", sum);
        %s
    }
    int total(void) { return sum; }
"""
NOTE = """
    void note(const char *text, int number) { printf("%s %d\\n", text, number); fflush(stdout); }
"""


def adder(ending=""):
    return ADDER.replace("%s", ending)


def notes(key):
    return [f"adding {key}", *([f"sum {key * (key + 1) // 2}"] if key % 4 == 0 else [])]


def ocall_transitions(case, command):
    said = callfold("run", case.plan, "--", *command, TRACED, cwd=case.folder).stderr
    return int(re.search(r"OCalls took ([\d,]+)", said)[1].replace(",", ""))


def replayed_saving(case):
    """Returns what the whole plan saves in a replay, which must be just what was predicted."""
    trace, command = case.folder / "payloads.db", [*case.plain_command, TRACED]
    options = ["--payloads", "--lossless", "--edl", case.src / "e.edl", "-o", trace]
    callfold("record", *options, "--", *command, cwd=case.folder)
    result = callfold_json("replay", trace, case.plan, "--rounds", 1)
    assert result["same_results"]
    for variant in result["variants"][1:]:
        assert variant["transitions_saved"] == variant["predicted_transitions_saved"]
    return max(variant["transitions_saved"] for variant in result["variants"][1:])


def test_a_bundle_keeps_its_ocalls_in_their_places_among_the_hosts_own_output(tmp_path):
    app = """
        static void work(int untraced)
        {
            int n = untraced ? 250 : 40;
            for (int i = 0; i < n; i++) {
                printf("before %d\\n", i);
                check(add(eid, i));
                printf("after %d\\n", i);
            }
        }
    """
    case = KeptSourceCase(tmp_path, edl=LOG_EDL, enclave=adder(), app=NOTE + app)
    assert {"post note", "bundle add"} <= case.on()
    for which, n in ((TRACED, 40), (UNTRACED, 250)):
        rounds = ([f"before {i}", *notes(i), f"after {i}"] for i in range(n))
        case.expect(which, lines(line for each in rounds for line in each))
    assert case.transitions(TRACED) == (40, 40, 1)
    assert ocall_transitions(case, case.plain_command) == 0
    assert ocall_transitions(case, case.patched_command) == 0
    assert replayed_saving(case) == 39 + 50


def test_a_held_ocall_gives_the_host_its_errno_at_its_own_call(tmp_path):
    app = """
        void note(const char *text, int number) { errno += number + (text[0] == 's'); }
        static void work(int untraced)
        {
            for (int i = 0; i < 40 + untraced; i++) {
                errno = 1000;
                check(add(eid, i));
                printf("%d\\n", errno);
            }
        }
    """
    case = KeptSourceCase(tmp_path, edl=LOG_EDL, enclave=adder(), app=app)
    assert "bundle add" in case.on()
    after = (1000 + i + (i * (i + 1) // 2 + 1 if i % 4 == 0 else 0) for i in range(41))
    case.expect(UNTRACED, lines(after))


@needs_simulator
@pytest.mark.parametrize(
    "calls",
    [
        "for (int i = 0; i < 20; i++) add(eid, i + first);",
        "for (int i = 0; i < 20; i++) { rest(); add(eid, first); add(eid, 1 + first); }",
    ],
)
def test_an_ecall_that_may_abort_after_it_prints_loses_nothing(tmp_path, calls):
    app = f"""
        static inline void rest(void) {{ usleep(1); }}
        static void work(int untraced) {{ int first = 1000 * untraced; {calls} }}
    """
    case = KeptSourceCase(
        tmp_path, edl=LOG_EDL, enclave=adder("if (key == 1001) abort();"), app=NOTE + app
    )
    assert "post note" in case.on()
    case.expect(UNTRACED, "adding 1000\nsum 232\nadding 1001\n", ABORTED)


@pytest.mark.parametrize("is_late", [False, True])
def test_an_ecall_with_ocalls_is_deferred_only_if_they_may_come_late(tmp_path, is_late):
    app = """
        static void work(int untraced)
        {
            for (int i = 0; i < 60 + untraced; i++) {
                int sum = 0;
                check(add(eid, getpid() > 0 ? i : 0));
                if (i % 20 == 19 && total(eid, &sum) == SGX_SUCCESS) printf("total %d\\n", sum);
            }
        }
    """
    hints = {"hints.toml": "calls.note.late = true\n"} if is_late else {}
    case = KeptSourceCase(tmp_path, edl=LOG_EDL, enclave=adder(), app=NOTE + app, files=hints)
    if is_late:
        assert "defer add" in case.on()
        assert replayed_saving(case) > 75 + 50
    else:
        assert "calls.note.late = true" in case.why_not("defer add")
    rounds = ([*notes(i), *[f"total {i * (i + 1) // 2}"][: i % 20 == 19]] for i in range(61))
    case.expect(UNTRACED, lines(line for each in rounds for line in each))


@pytest.mark.parametrize(
    ("result", "giving"), [("void", ""), ("int", "return 0;")], ids=["void", "unused result"]
)
def test_an_ocall_that_may_look_at_its_ecalls_output_is_not_posted(tmp_path, result, giving):
    """The bridge writes the output before the exit at which a posted OCall would run."""
    edl = f"""
        trusted {{ public void next([out] int *number); }};
        untrusted {{ {result} report(int more); }};
    """
    call = "report(0);" if result == "void" else "report(NULL, 0);"
    enclave = f"static int last; void next(int *number) {{ {call} *number = ++last; }}"
    app = f"""
        static int latest;
        {result} report(int more) {{ printf("%d\\n", latest + more); {giving} }}
        static void work(int untraced)
        {{
            for (int i = 0; i < 30 + untraced; i++) check(next(eid, &latest));
        }}
    """
    case = KeptSourceCase(tmp_path, edl=edl, enclave=enclave, app=app)
    case.expect(UNTRACED, lines(range(31)))
    assert "may be the output 'number' of next" in case.why_not("post report")


def test_a_held_ocall_may_change_the_errno_that_the_next_call_is_given(tmp_path):
    app = """
        void note(const char *text, int number) { printf("%s %d\\n", text, number); errno++; }
        static void work(int untraced)
        {
            errno = 1;
            for (int i = 0; i < 30 + untraced; i++) check(add(eid, 4 * errno + 1));
        }
    """
    case = KeptSourceCase(tmp_path, edl=LOG_EDL, enclave=adder(), app=app)
    case.expect(UNTRACED, lines(f"adding {4 * i + 5}" for i in range(31)))
