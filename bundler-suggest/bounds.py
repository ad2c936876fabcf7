"""Tells a loop that runs until a result reaches a bound from one that counts its rounds."""

from collections.abc import Sequence
from itertools import islice, pairwise

from callfold.store import Call
from callfold.store.plan_interface import is_number

_LONG = 8  # rounds; in fewer, the last result is too often the extreme by chance


def may_stop_at_bound(calls: Sequence[Call], lengths: Sequence[int]) -> bool:
    """`calls` are one call's, in every round; `lengths` are the rounds of each run of the loop."""
    if calls[0].function.creates_handle or any(call.result is None for call in calls):
        return False
    rest = iter(calls)
    runs = [list(islice(rest, n)) for n in lengths if n]
    last = [run[-1].signed_result for run in runs]
    earlier = [call.signed_result for run in runs for call in run[:-1]]
    if len(earlier) < 2 or (min(last) <= max(earlier) and max(last) >= min(earlier)):
        return False
    if len({len(run) for run in runs}) > 1:
        return True
    # Runs of one length fit either reading, unless an argument shows the loop's own counter.
    steady = earlier[: len(runs[0]) - 1] in (sorted(set(earlier)), sorted(set(earlier))[::-1])
    return (steady or len(earlier) >= _LONG) and not _has_counter(runs[0])


def _has_counter(run: Sequence[Call]) -> bool:
    for parameter in filter(is_number, run[0].parameters):
        values = [parameter.bits(call.arguments) for call in run]
        steps = {after - before for before, after in pairwise(values)}
        is_fed_back = values[1:] == [call.result for call in run[:-1]]
        if len(steps) == 1 and steps != {0} and not is_fed_back:
            return True
    return False
