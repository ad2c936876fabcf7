"""Tells a loop that an output of the enclave ends from one whose length the host knows."""

from collections.abc import Sequence
from itertools import chain, islice, pairwise

from callfold.analyzer import evidence
from callfold.analyzer.shapes import Pass, Term
from callfold.store import Call
from callfold.store.plan_interface import is_number
from callfold.store.recorded import Recorded

_LONG = 8  # rounds; in fewer, the last result is too often the extreme by chance
Runs = Sequence[Sequence[Call]]  # one call's, in every round of each run of a loop


def what_ends_loop(recorded: Recorded, loop: Term, runs: Sequence[Sequence[Pass]]) -> str:
    """Why the host may not know the number of rounds beforehand; empty if nothing says so."""
    in_every_round = [
        [[call for one in run if isinstance(call := one[term], Call)] for run in runs if run]
        for term in loop.body.terms
        if not term.is_loop and all(term in one for run in runs for one in run)
    ]
    if any(_walks_lists(recorded, calls) for calls in in_every_round):
        return ""
    is_counted = any(_has_counter(max(calls, key=len)) for calls in in_every_round)
    for calls in in_every_round:
        for what, given in evidence.outputs(list(chain(*calls))):
            rest = iter(given)
            if evidence.ends_loop([list(islice(rest, len(run))) for run in calls]):
                return f"{what} ends the loop"
        if _may_stop_at_bound(calls, is_counted=is_counted):
            return f"the loop may end when the result of {calls[0][0].name} reaches a bound"
    return ""


def _walks_lists(recorded: Recorded, runs: Runs) -> bool:
    """Whether each run goes through the whole of a list that the enclave gave."""
    return len({len(run) for run in runs}) > 1 and any(
        all(tuple(parameter.bits(call.arguments) for call in run) in recorded.lists for run in runs)
        for parameter in filter(is_number, runs[0][0].parameters)
    )


def _may_stop_at_bound(runs: Runs, *, is_counted: bool) -> bool:
    if runs[0][0].function.creates_handle or any(call.result is None for call in chain(*runs)):
        return False
    last = [run[-1].signed_result for run in runs]
    earlier = [call.signed_result for run in runs for call in run[:-1]]
    if len(earlier) < 2 or (min(last) <= max(earlier) and max(last) >= min(earlier)):
        return False
    if len({len(run) for run in runs}) > 1:
        return True
    # Runs of one length fit either reading, unless an argument shows the loop's own counter.
    first = [call.signed_result for call in runs[0]]
    is_steady = first in (sorted(first), sorted(first, reverse=True))
    return (is_steady or len(earlier) >= _LONG) and not is_counted


def _has_counter(run: Sequence[Call]) -> bool:
    for parameter in filter(is_number, run[0].parameters):
        values = [parameter.bits(call.arguments) for call in run]
        steps = {after - before for before, after in pairwise(values)}
        is_fed_back = values[1:] == [call.result for call in run[:-1]]
        if len(steps) == 1 and steps != {0} and not is_fed_back:
            return True
    return False
