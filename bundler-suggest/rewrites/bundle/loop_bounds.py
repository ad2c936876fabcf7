"""Judges from the trace whether the host knows a loop's length before the loop starts.

A graph needs the number of rounds in advance, so it cannot replace a loop that an ECall's output
ends, such as `while (next() != 0)`. A *run* is one execution of a loop, with all its rounds.
"""

from collections.abc import Sequence
from itertools import chain, islice, pairwise

from callfold.analyzer.dataflow import value_evidence
from callfold.analyzer.structure.shapes import Pass, Term
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call
from callfold.store.plan.file.embedded_interface import is_number

# With fewer earlier rounds than this, the last result is too often the largest or the smallest by
# chance.
_LEAST_ROUNDS = 8
# The calls from one place in a loop's body: a sequence for each run, with a call for each round.
Runs = Sequence[Sequence[Call]]


def what_ends_loop(index: TraceIndex, loop: Term, runs: Sequence[Sequence[Pass]]) -> str:
    """Returns why the host may not know the number of rounds in advance, or "" if it seems to."""
    in_every_round = [
        [[call for done in run if isinstance(call := done[term], Call)] for run in runs if run]
        for term in loop.body.terms
        if not term.is_loop and all(term in done for run in runs for done in run)
    ]
    if any(_walks_lists(index, calls) for calls in in_every_round):
        return ""
    has_counter = any(_has_counter(max(calls, key=len)) for calls in in_every_round)
    for calls in in_every_round:
        for what, given in value_evidence.outputs(list(chain(*calls))):
            rest = iter(given)
            given_by_run = [list(islice(rest, len(run))) for run in calls]
            if value_evidence.ends_loop(given_by_run):
                return f"{what} ends the loop"
        if _may_stop_at_bound(calls, has_counter=has_counter):
            return f"the loop may end when the result of {calls[0][0].name} reaches a bound"
    return ""


def _walks_lists(index: TraceIndex, runs: Runs) -> bool:
    """Returns whether the runs differ in length, and each walks a whole list that a call filled."""
    return len({len(run) for run in runs}) > 1 and any(
        all(tuple(parameter.bits(call.arguments) for call in run) in index.lists for run in runs)
        for parameter in filter(is_number, runs[0][0].parameters)
    )


def _may_stop_at_bound(runs: Runs, *, has_counter: bool) -> bool:
    """Returns whether the loop may stop when a result passes a bound, as in `while (f() < limit)`.

    The sign is that the last results of the runs lie all above, or all below, the earlier results.
    """
    if runs[0][0].function.creates_handle or any(call.result is None for call in chain(*runs)):
        return False
    last = [run[-1].signed_result for run in runs]
    earlier = [call.signed_result for run in runs for call in run[:-1]]
    if len(earlier) < 2 or (min(last) <= max(earlier) and max(last) >= min(earlier)):
        return False
    if len({len(run) for run in runs}) > 1:
        return True
    # Runs of equal length may be counted by the host, or may reach the bound at the same round. An
    # argument that counts the rounds is taken to show the former.
    first = [call.signed_result for call in runs[0]]
    is_monotonic = first in (sorted(first), sorted(first, reverse=True))
    return (is_monotonic or len(earlier) >= _LEAST_ROUNDS) and not has_counter


def _has_counter(run: Sequence[Call]) -> bool:
    """Returns whether an argument changes by a constant step, and is not the previous result."""
    for parameter in filter(is_number, run[0].parameters):
        values = [parameter.bits(call.arguments) for call in run]
        steps = {after - before for before, after in pairwise(values)}
        is_fed_back = values[1:] == [call.result for call in run[:-1]]
        if len(steps) == 1 and steps != {0} and not is_fed_back:
            return True
    return False
