"""The planner's figures add up on any trace: see bundler-suggest/ledger.py."""

import re
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from callfold.analyzer import PUBLISHED
from callfold.predict.prediction import predict
from callfold.store import Frame, Stack
from callfold.store.trace.stacks import CodeLoop, Site
from callfold.suggest import plan_trace
from helpers.scripted import Script

HINTS = {
    "get": 'reads = ["slots[key]"], writes = [], returns = true',
    "set": 'reads = [], writes = ["slots[slot]"], returns = true',
    "poke": 'reads = [], writes = ["pokes"], returns = 0',
    "collect": 'reads = ["items"], writes = [], harmless = true',
    "cookie": 'reads = ["items"], writes = [], harmless = true',
    "create": 'reads = ["items"], writes = ["items"]',
    "destroy": 'reads = [], writes = ["items"], returns = true',
}
FREE_TRANSITIONS = replace(PUBLISHED, transition_ns=300, ocall_ns=300)


@cache
def stack_at(function, line, in_loop):
    entry = line - line % 10
    loops = (CodeLoop(entry, 0, entry),) if in_loop else ()
    frames = (Frame(function, "app.c", line),)
    return Stack((Site(0, line, entry, frames, loops, frozenset([line + 1])),))


class Program:
    """Each method is a function with a loop, which makes its calls from lines of their own."""

    def __init__(self, hinted):
        self.script = Script("[calls]\n" + "".join(f"{n} = {{ {HINTS[n]} }}\n" for n in hinted))
        self.slots, self.n_created = dict.fromkeys(range(8), 5), 0

    def at(self, function, line, *, in_loop=True):
        self.script.stack = stack_at(function, line, in_loop)
        return self.script

    def read(self, n, takes):
        for key in range(n):
            self.at("read", 11).get(key % 8, returns=self.slots[key % 8], takes=takes)

    def update(self, n, takes):
        for key in range(n):
            self.slots[key % 8] += 1
            self.at("update", 21).set(key % 8, self.slots[key % 8], takes=takes)
            self.at("update", 22).get(key % 8, returns=self.slots[key % 8])

    def scan(self, n, takes):
        items = [100 * self.n_created + k + 1 for k in range(n)]
        self.at("scan", 31, in_loop=False).collect(items, n, returns=n, takes=takes)
        for item in items:
            self.at("scan", 32).cookie(item, returns=3 * item)

    def churn(self, n, takes):
        for value in range(n):
            self.n_created += 1
            self.at("churn", 41).create(value, returns=self.n_created, takes=takes)
            self.at("churn", 42).destroy(self.n_created)

    def chat(self, n, takes):
        for value in range(n):
            self.script.note(value, inside=self.at("chat", 51).poke(value, takes=takes))

    def fail(self, n, takes):
        self.at("fail", 61).poke(n, status=0x1006, takes=takes)


STEPS = st.tuples(
    st.sampled_from(["read", "update", "scan", "churn", "chat", "fail"]),
    st.integers(1, 120),
    st.sampled_from([1000, 1000, 9000, 400_000]),  # the nanoseconds that a call takes
    st.sampled_from([0, 2000]),  # the microseconds of the pause after it
)


@st.composite
def traces(draw):
    program = Program(draw(st.sets(st.sampled_from(list(HINTS))) | st.just(list(HINTS))))
    steps = draw(st.lists(STEPS, min_size=1, max_size=5))
    for name, n, takes, pause in steps * draw(st.integers(1, 3)):
        getattr(program, name)(n, takes)
        program.script.wait(pause)
    return program.script.trace


def holds(smaller, larger):
    return (
        0 <= smaller.transitions <= larger.transitions
        and 0 <= smaller.predicted_ns <= larger.predicted_ns + 1e-3
    )


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(traces(), st.sampled_from([PUBLISHED, PUBLISHED, FREE_TRANSITIONS]), st.booleans())
def test_the_figures_add_up(trace, costs, is_long):
    survey, advice = plan_trace(trace, costs, most=480 if is_long else len(trace.calls))
    savings = [suggestion.saving for suggestion in advice.suggestions]

    # Nothing exceeds its whole, and more rewrites never save less.
    assert advice.cost.transitions == survey.transitions
    assert holds(advice.enabled, advice.by_preload)
    assert holds(advice.by_preload, advice.whole)
    assert holds(advice.by_patch, advice.whole)
    assert holds(advice.whole, advice.cost)
    assert all(holds(saving, advice.whole) and saving.work_ns >= 0 for saving in savings)

    # Each suggestion has one count, and the parts add up to the totals.
    counts = [saving.transitions for saving in savings]
    assert counts == [rewrite.transitions_saved for rewrite in advice.plan.suggestions]
    assert sum(counts) == advice.whole.transitions
    assert sum(s.total_ns for s in savings) == pytest.approx(advice.whole.total_ns)

    for rewrite in advice.plan.suggestions:
        folded = [call for call in trace.calls if call.name in rewrite.calls]
        assert rewrite.transitions_saved <= sum(1 + len(call.children) for call in folded)

    left = [each.transitions for each in advice.remaining]
    assert sum(left) == survey.transitions - advice.enabled.transitions
    assert left == sorted(left, reverse=True)
    for each in advice.remaining:
        assert 0 < each.transitions <= sum(call.name == each.call for call in trace.calls)
        assert each.reason

    if not advice.is_estimate:
        on = [r for r in advice.plan.suggestions if r.enabled and r.kind != "bundle"]
        shares = predict(trace, replace(advice.plan, suggestions=tuple(on))).shares
        assert {r.id: r.transitions_saved for r in on} == {n: s.saved for n, s in shares.items()}
        assert predict(trace, advice.plan).saved <= advice.whole.transitions


def advice_for(hinted, *steps):
    program = Program(hinted)
    for name, n in steps:
        getattr(program, name)(n, 1000)
        program.script.wait(2000)
    return plan_trace(program.script.trace).advice


def test_a_bundle_is_credited_only_with_what_it_adds_to_a_cache_that_is_on():
    advice = advice_for(HINTS, ("read", 100))
    by_kind = {suggestion.rewrite.kind: suggestion for suggestion in advice.suggestions}
    assert by_kind["memoize"].saving.transitions == 100 - 8
    assert (by_kind["bundle"].gain.transitions, by_kind["bundle"].saving.transitions) == (99, 7)
    assert "other suggestions have the credit for 92" in by_kind["bundle"].summary


def test_the_work_of_skipped_calls_is_kept_apart_from_the_time_of_transitions():
    program = Program(HINTS)
    program.fail(1, 1000)
    program.read(100, 400_000)
    advice = plan_trace(program.script.trace).advice
    assert advice.enabled.predicted_ns < advice.cost.predicted_ns < advice.enabled.work_ns


@pytest.mark.parametrize(
    ("hinted", "call", "reason"),
    [
        (HINTS, "get", "its cache misses: the question is new"),
        (HINTS, "create", "it has effects, and its result is used at once"),
        ([], "create", "its effects are unknown"),
        ([], "get", r"suggestion \d+ needs your approval"),
    ],
)
def test_what_remains_has_its_reason(hinted, call, reason):
    # The pauses keep every call out of a bundle.
    program = Program(hinted)
    for n in range(40):
        program.at("read", 11).get(n % 8, returns=7 + n % 8)
        program.script.wait(2000)
        program.at("churn", 41).create(n, returns=n + 1)
        program.script.wait(2000)
    remaining = {each.call: each for each in plan_trace(program.script.trace).advice.remaining}
    assert re.fullmatch(reason, remaining[call].reason)
    assert remaining[call].place.line == {"get": 11, "create": 41}[call]
