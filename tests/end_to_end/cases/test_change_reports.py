"""A loop removes items, and after each asks the enclave to bring a summary up to date. That call
says whether the summary changed, and the program then refreshes its own copy."""

import json

import pytest

from callfold.store import read_plan
from helpers.folding_case import TRACED, UNTRACED, KeptSourceCase, lines
from helpers.support import callfold, callfold_json

EDL = """
    trusted {
        public void drop(int item);
        public int update(void);
        public int summary(void);
    };
"""
ENCLAVE = """
    static unsigned dropped, eighths;
    void drop(int item) { dropped += item & 1; }
    int update(void)
    {
        if (eighths == dropped / 8) return 0;
        eighths = dropped / 8;
        return CHANGED;
    }
    int summary(void) { return eighths; }
"""
APP = r"""
    static int is_stale, copy, changes;

    static void after_drop(void)
    {
        int changed;
        check(update(eid, &changed));
        if (changed) {
            is_stale = 1;
            changes++;
        }
    }

    void (*hook)(void) = after_drop;

    /* Input 1 never changes the summary, and input 2 also prints how often it changed. */
    static void work(int input)
    {
        for (int request = 0; request < 3; request++) {
            for (int i = 0; i < 32; i++) {
                check(drop(eid, input == 1 ? 2 * i : i));
                hook();
            }
            if (is_stale) check(summary(eid, &copy));
            is_stale = 0;
            printf("%d\n", copy);
        }
        if (input == 2) printf("%d changes\n", changes);
    }
"""
COUNTING = 2
ASSUMPTION = "false-alarm:update"
COPIES = lines([2, 4, 6])
CALLS = 3 * (2 * 32 + 1)
FOLDED = 1 + 3  # an enclave's first call is never queued


def case_with(folder, changed="4"):
    return KeptSourceCase(folder, edl=EDL, enclave=ENCLAVE.replace("CHANGED", changed), app=APP)


@pytest.fixture(scope="module")
def unvouched(tmp_path_factory):
    return case_with(tmp_path_factory.mktemp("unvouched"))


@pytest.fixture(scope="module")
def vouched(tmp_path_factory):
    case = case_with(tmp_path_factory.mktemp("vouched"))
    case.fold(f"--vouch={ASSUMPTION}")
    return case


def test_it_is_offered_as_one_assumption_and_is_off(unvouched):
    why = "it returns 4 if it has written, and the program would be told 4 every time"
    assert unvouched.why_not("defer update") == f"{ASSUMPTION}: {why}\n"


def test_without_the_vouch_each_item_keeps_a_transition_and_its_real_result(unvouched):
    unvouched.expect(TRACED, COPIES)
    unvouched.expect(UNTRACED, lines([0, 0, 0]))
    unvouched.expect(COUNTING, COPIES + "6 changes\n")
    calls, run, patched = unvouched.transitions(TRACED)
    assert calls == CALLS
    assert min(run, patched) >= 3 * 32


def test_nothing_but_the_vouch_applies_it(unvouched, tmp_path):
    plan, command = tmp_path / "plan.toml", [*unvouched.plain_command, COUNTING]
    plan.write_text(unvouched.plan.read_text().replace("enabled = false", "enabled = true"))
    (number,) = (defer.id for defer in read_plan(plan).defers if defer.ignored)
    for options in [], ["--all"], ["--only", number]:
        done = callfold("run", plan, *options, "--", *command)
        assert done.stdout == COPIES + "6 changes\n"
        assert f"suggestion {number} is left out until you give --vouch {ASSUMPTION}" in done.stderr
    said = callfold("replay", unvouched.trace, plan, "--rounds", 1, "--", *command).stderr
    assert f"suggestion {number} is left out" in said
    patched = callfold("patch", plan, "--json", "--source", unvouched.src, cwd=tmp_path).stdout
    statuses = {each["id"]: each["status"] for each in json.loads(patched)["suggestions"]}
    assert statuses[number] == "needs-yes"
    assert "DEFER_IGNORING" not in patched


def test_with_the_vouch_a_request_takes_one_transition(vouched):
    vouched.expect(TRACED, COPIES)
    vouched.expect(UNTRACED, lines([0, 0, 0]))
    assert vouched.transitions(TRACED) == (CALLS, FOLDED, FOLDED)


def test_the_vouched_queue_needs_no_timer(vouched):
    assert {defer.deadline_us for defer in read_plan(vouched.plan).defers} == {0}


def test_a_program_that_counts_the_changes_does_not_meet_the_assumption(vouched):
    assert vouched.outcome(vouched.patched_command, COUNTING).printed == COPIES + "96 changes\n"


def test_replay_counts_what_was_predicted(vouched):
    assert vouched.advice["enabled"]["transitions_saved"] == CALLS - FOLDED
    replayed = callfold_json("replay", vouched.trace, vouched.plan, "--rounds", 1)
    (whole,) = (variant for variant in replayed["variants"] if variant["name"] == "plan")
    assert replayed["same_results"]
    assert whole["transitions_saved"] == whole["predicted_transitions_saved"] == CALLS - FOLDED


def test_replay_and_verify_say_what_they_cannot_check(vouched):
    said = callfold("replay", vouched.trace, vouched.plan, "--rounds", 1).stderr
    assert "update may return 4 in place of its result" in said
    command = [*vouched.plain_command, TRACED]
    said = callfold("run", vouched.plan, "--verify", "--", *command).stderr
    assert "nor that the program copes with the result that it is told" in said


def test_replay_still_finds_another_call_that_differs(vouched, tmp_path):
    plan = tmp_path / "plan.toml"
    wrong = '[[suggestion]]\nid = 90\nkind = "memoize"\ncall = "summary"\nentries = 8\n\n'
    text = vouched.plan.read_text()
    plan.write_text(text.replace("[[suggestion]]\n", f"{wrong}[[suggestion]]\n", 1))
    done = callfold("replay", vouched.trace, plan, "--rounds", 1, status=1)
    assert "2 differ, first summary" in done.stdout + done.stderr


@pytest.mark.parametrize("changed", ["eighths", "eighths == 77 ? 5 : 4", "0"])
def test_no_result_is_offered_unless_the_source_shows_that_it_stands_for_every_change(
    tmp_path, changed
):
    assert not read_plan(case_with(tmp_path, changed).plan).told_results
