"""No figure of a report exceeds its whole, whatever the program, recursive ones included."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from callfold.analyzer import PUBLISHED, analyze
from callfold.analyzer.dataflow.predicates import infer_predicate
from callfold.analyzer.dataflow.value_evidence import separating_test
from callfold.analyzer.metrics.callgraph import transitions_by_name
from callfold.analyzer.patterns.priorities import priorities
from helpers.modelled_programs import PAUSE, Loop, Switch, run

FUNCTIONS = ("main", "first", "second", "third")
calls = st.sampled_from(["get", "poke", "find", "why", PAUSE, *FUNCTIONS[1:]])
bodies = st.recursive(
    st.lists(calls, min_size=1, max_size=3),
    lambda inner: st.lists(
        calls
        | st.builds(Loop, st.integers(1, 6), inner)
        | st.builds(Switch, st.lists(inner | st.just([]), min_size=2, max_size=3)),
        min_size=1,
        max_size=3,
    ),
    max_leaves=4,
)
programs = st.fixed_dictionaries(dict.fromkeys(FUNCTIONS, bodies))

# A lookup decides whether an action list runs, and an action looks up again.
PIPELINE = {
    "main": [Loop(60, ["first"])],
    "first": ["find", "second"],
    "second": [Loop(2, [Switch([["first"], []])])],
}


def check_sums(analysis):
    whole, totals = analysis.transitions, analysis.totals
    for pattern in analysis.patterns:
        assert pattern.removable <= pattern.transitions <= whole, pattern
        assert pattern.wasted_ns <= totals.cost_ns + 1, pattern
    assert max(transitions_by_name(analysis.graph).values(), default=0) <= whole
    assert sum(request.transitions for request in analysis.requests) == whole
    assert all(request.count <= request.transitions for request in analysis.requests)
    assert totals.transitions_ns <= totals.predicted_run_ns * totals.busy_cores + 1
    ranked, leftovers = priorities(analysis.trace.table, analysis.patterns, PUBLISHED)
    assert sum(part.transitions for part in (*ranked, *leftovers)) == whole
    assert sum(priority.predicted_ns for priority in ranked) <= totals.cost_ns + 1
    assert all(priority.transitions <= priority.pattern.removable for priority in ranked)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(programs, st.integers(0, 9))
@example(PIPELINE, 0)
def test_no_part_exceeds_the_whole(program, seed):
    check_sums(analyze(run(program | {"main": [Loop(5, program["main"])]}, seed)))


def test_a_branch_counts_no_call_of_a_recursion_twice():
    trace = run(PIPELINE, 0)
    depths = [len(call.stack.sites) for call in trace.calls]
    goes_deeper = iter([int(b > a) for a, b in zip(depths, [*depths[1:], 0], strict=True)])
    check_sums(analyze(run(PIPELINE, 0, results=goes_deeper)))


@pytest.mark.parametrize(("first", "is_handle"), [(1 << 49, False), (100, True)])
def test_no_test_orders_handles(first, is_handle):
    handles = [first + n % 8 for n in range(200)]
    taken = [handle < first + 5 for handle in handles]
    inferred = infer_predicate(handles, taken, is_handle=is_handle)
    assert inferred is None or (not is_handle and inferred.test.operator == "!&")
    assert separating_test(set(handles[:5]), set(handles[5:8]), is_handle=is_handle) is None
    found = infer_predicate([0, *handles[:3]] * 20, [False, True, True, True] * 20, is_handle=True)
    assert found.test.describe("find") == "find != 0"
    assert separating_test({first}, {-1}, is_handle=is_handle) == ("!=", -1)


def test_numbers_are_still_ordered():
    values = [n % 8 for n in range(200)]
    assert infer_predicate(values, [value < 5 for value in values]).test.describe("n") == "n < 5"
