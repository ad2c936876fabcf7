"""A long trace is planned from windows. Here `most` makes a short one count as long."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from callfold.analyzer.sampling.windows import take_windows
from callfold.predict.prediction import predict
from callfold.progress import silently
from callfold.store import Memo, Plan
from callfold.store.plan.caches import BoundedKey, Invalidator
from callfold.store.plan.plan import UNKNOWN_ENCLAVE
from callfold.suggest import plan_trace
from callfold.suggest.counterexamples import Counterexamples
from helpers.scripted import Script

MOST = 2400
HINTS = """
[calls]
get = { reads = ["slots[key]"], writes = [], returns = true }
set = { reads = [], writes = ["slots[slot]"], returns = true }
poke = { reads = [], writes = ["pokes"], returns = 0 }
"""


def phases(loading=12_000, steady=12_000, now_and_then=lambda script, n: None, hints=HINTS):
    """A load phase, and then a steady state of getters with a writer among them."""
    script, slots = Script(hints), dict.fromkeys(range(16), 7)
    for n in range(loading):
        script.poke(n)
    for n in range(steady):
        if n % 50:
            script.get(n % 16, returns=slots[n % 16])
        else:
            slots[n % 7] = n
            script.set(n % 7, n)
        now_and_then(script, n)
    return script


def planned(script, most=MOST):
    return plan_trace(script.trace, most=most).advice


def folded(advice, kind):
    return {
        call for s in advice.plan.suggestions if s.kind == kind and s.enabled for call in s.calls
    }


def test_the_steady_state_after_a_long_load_phase_is_planned_for():
    script = phases()
    exact, estimate = planned(script, most=len(script.calls)), planned(script)
    assert (exact.is_estimate, estimate.is_estimate) == (False, True)
    assert estimate.estimated_from < 2 * MOST
    assert (folded(estimate, "memoize"), folded(estimate, "defer")) == ({"get"}, {"poke", "set"})
    assert (estimate.unseen, estimate.contradictions) == (exact.unseen, [])
    assert estimate.plan.patching.transitions == len(script.calls)
    # Each window begins with an empty cache, so the estimate errs on the low side.
    assert 0.9 < estimate.enabled.transitions / exact.enabled.transitions <= 1


def test_the_survey_counts_the_whole_trace():
    script = phases()
    assert plan_trace(script.trace, most=MOST).survey.transitions == len(script.calls)


def test_a_cache_that_nothing_invalidates_stays_warm_across_a_gap():
    script = Script(HINTS)
    for n in range(24_000):
        script.get(n % 90, returns=n % 90)
    assert planned(script).enabled.transitions > 0.95 * len(script.calls)


def test_a_writer_between_the_windows_does_not_make_a_cache_look_stale():
    script = Script(HINTS)
    for n in range(24_000):
        if n % 1000 == 500:
            script.set(3, n)
        script.get(3, returns=(n + 500) // 1000)
    assert folded(planned(script), "memoize") == {"get"}


def once(act):
    """Does something in the steady state, at a moment that no evenly spaced window has."""

    def now_and_then(script, n):
        if n == 6_000:
            act(script)
            script.rare = script.calls[-1]

    return phases(now_and_then=now_and_then)


def test_the_rare_moment_lies_between_the_windows():
    script = once(lambda script: script.poke(1))
    assert script.rare.id not in {call.id for call in take_windows(script.trace, MOST).calls}


@pytest.mark.parametrize(
    "act",
    [
        lambda script: script.poke(1, status=0x1006),
        lambda script: script.note(1, inside=script.poke(1)),
    ],
    ids=["failure", "ocall"],
)
def test_one_call_between_the_windows_rules_a_queue_out(act):
    assert folded(planned(once(act)), "defer") == {"set"}


def test_one_other_result_between_the_windows_contradicts_a_hint():
    advice = planned(once(lambda script: script.poke(1, returns=-1)))
    assert folded(advice, "defer") == {"set"}
    assert advice.contradictions == ["the hints say that poke returns 0; the trace also has -1"]


def test_one_stale_answer_between_the_windows_rules_a_cache_out():
    advice = planned(once(lambda script: script.get(15, returns=8)))
    assert "get" not in advice.plan.caches
    assert any(d.calls == ["get"] and "stale" in d.reason for d in advice.declined)


CALLS = st.tuples(
    st.sampled_from(["get", "get", "get", "set", "poke", "name", "fail"]),
    st.integers(-1, 2),  # the key
    st.sampled_from([5, 5, 5, 6]),  # the answer
    st.sampled_from([1000, 1000, 1000, 3000]),  # a longer call overlaps the next ones
)
INVALIDATORS = st.sets(
    st.sampled_from(
        [
            Invalidator("poke"),
            Invalidator("poke", (("key", "key"),)),
            Invalidator("set", (("key", "value"),)),
            Invalidator("set", value="slot"),
            Invalidator("poke", bounded=BoundedKey("key", "key", 0, 1)),
        ]
    )
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(CALLS, min_size=1, max_size=12), INVALIDATORS)
def test_the_search_of_columns_finds_what_a_simulation_finds(calls, invalidators):
    script = Script()
    for name, key, answer, takes in calls:
        arguments = {"set": (answer, key), "name": (bytes([answer]), 1, key % 2)}.get(name, (key,))
        script.call(name.replace("fail", "why"), arguments, answer, status=int(name == "fail"))
        script.calls[-1].duration = takes if name in ("set", "poke") else 1000
    memos = (
        Memo(id=1, call="get", entries=64, invalidated_by=tuple(invalidators)),
        Memo(id=2, call="name", entries=64),
    )
    plan = Plan(script.layout.digest, memos, script.layout, enclaves=(UNKNOWN_ENCLAVE,))
    found = Counterexamples()
    found.search(script.trace.table, plan, silently)
    stale = {call.name for call in predict(script.trace, plan).stale}
    # The simulation excuses a race with any invalidator, and the search only with one of that key.
    has_race = any(name in ("set", "poke") and takes > 1000 for name, _, _, takes in calls)
    assert "name" not in found.stale ^ stale
    assert has_race or found.stale == stale


def test_a_call_that_is_made_once_is_not_reported_as_unseen():
    assert "find" not in planned(once(lambda script: script.find(1))).unseen
