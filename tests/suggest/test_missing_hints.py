"""`suggest` names the line of hints that a rewrite lacks, and predicts what that line saves."""

import pytest

from callfold.suggest.source import Access, Derived
from helpers.scripted_advice import hinted, source, writing

READS = frozenset([Access("x")])
STATE = 'reads = ["state"], writes = '


def advise(program, lines=(), derived=None, rounds=40):
    script = hinted(*lines)
    for n in range(1, rounds + 1):
        program(script, n)
    return script.advice(derived)


def repeating(script, n):
    script.get(n % 2, returns=7 + n % 2)


def following(script, n):
    script.poke(n, returns=n + 100)
    script.get(n, returns=n * n)


def setting(script, n):
    script.set(0, n)


def poking(script, n):
    script.poke(n)


@pytest.mark.parametrize(
    ("program", "derived", "line", "saved"),
    [
        (repeating, None, f"calls.get = {{ {STATE}[] }}", 38),
        (repeating, source(get=Derived(READS, doubt="?")), f"calls.get = {{ {STATE}[] }}", 38),
        (repeating, source(get=Derived(allocates="e.c:3")), "calls.get = { harmless = true }", 38),
        (setting, None, f'calls.set = {{ {STATE}["state"], returns = true }}', 38),
        (setting, source(set=writing("x", failure="?")), "calls.set = { returns = true }", 38),
        (poking, None, f'calls.poke = {{ {STATE}["state"], returns = 0 }}', 38),
        (
            following,
            source(poke=writing("x"), get=Derived(READS, harm="?")),
            "calls.get = { harmless = true }",
            40,
        ),
    ],
)
def test_the_line_saves_what_was_predicted(program, derived, line, saved):
    before = advise(program, derived=derived)
    (hint,) = before.missing_hints.lines
    assert (hint.line, hint.gain.transitions, before.enabled.transitions) == (line, saved, 0)
    after = advise(program, [line], derived)
    assert (after.enabled.transitions, after.missing_hints.lines) == (saved, ())


def test_a_line_names_all_the_state_that_other_hints_name():
    given = ['calls.set = { reads = ["a"], writes = ["b[slot]"] }']
    (hint,) = advise(repeating, given).missing_hints.lines
    assert hint.line == 'calls.get = { reads = ["a", "b"], writes = [] }'
    (memo,) = advise(repeating, [*given, hint.line]).plan.memos
    assert "set" in [by.call for by in memo.invalidated_by]


def test_getters_that_empty_each_others_caches_help_only_together():
    def program(script, n):
        script.get(n % 2, returns=7 + n % 2)
        script.why(9, returns=5)
        script.find(n % 4 + 20, returns=n % 4 + 50)

    missing = advise(program).missing_hints
    assert sorted(hint.call for hint in missing.lines) == ["find", "get", "why"]
    after = advise(program, [hint.line for hint in missing.lines])
    assert missing.together.transitions == after.enabled.transitions == 120 - 7
    assert sum(hint.gain.transitions for hint in missing.lines) < 120 - 7


@pytest.mark.parametrize(
    ("program", "derived"),
    [
        (lambda script, n: script.get(1, returns=n), None),
        (repeating, source(get=writing("x"))),
        (lambda script, n: script.note(n, inside=script.set(0, n)), None),
        (lambda script, n: script.fill(0x5000 + n), None),
    ],
)
def test_no_line_is_offered_that_the_trace_or_the_source_speaks_against(program, derived):
    assert not advise(program, derived=derived).missing_hints.lines


@pytest.mark.parametrize("period", [39, 40])
def test_a_call_that_is_hardly_repeated_is_not_taken_for_a_getter(period):
    def program(script, n):
        script.create(1000 * (n % period), returns=n % period + 50)
        script.get(1, returns=7)

    assert [hint.call for hint in advise(program).missing_hints.lines] == ["get"]


def test_a_pointer_that_the_enclave_gave_out_is_taken_for_an_identity():
    def program(script, n):
        if n == 1:
            script.create(1, returns=0x5000)
        script.fill(0x5000)

    (hint,) = advise(program).missing_hints.lines
    assert hint.line.endswith('returns = true, pointers = { target = "identity" } }')
    assert (hint.gain.transitions, hint.needs_recording) == (39, False)
    assert advise(program, [hint.line]).enabled.transitions == 39


def test_the_saving_in_a_long_trace_is_that_of_the_whole_trace():
    def program(script, n):
        if n % 500 == 0:
            script.set(0, n)
        script.get(1, returns=7 + n // 500)

    (hint,) = [h for h in advise(program, rounds=5000).missing_hints.lines if h.call == "get"]
    after = advise(program, [hint.line], rounds=5000)
    assert hint.gain.transitions == after.enabled.transitions == 5000 - 11
