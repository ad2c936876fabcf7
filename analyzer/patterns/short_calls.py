"""Finds calls that are short and frequent enough to pay for a polling worker."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import Mask, looked_up, rows_of, spread
from callfold.store import Frame, Function
from callfold.store.trace.call_table import NONE, CallTable

_IDLE_POLL_NS = 500_000  # about how long an idle worker polls before it sleeps
_MIN_CALLS_EACH, _MIN_CALLS_IN_ALL = 20, 200
_USUALLY = 0.8
_MIN_SAVED_SHARE = 0.1  # A worker must save this share of the time that it spends polling.
_SAMPLE = 200_000


@dataclass(frozen=True)
class ShortCalls:
    """The ECalls, or the OCalls, that one worker would serve."""

    kind: str
    functions: list[Function]  # the most frequent first
    place: Frame  # where the most frequent function is called
    calls: int
    short: int  # the calls that were short, and that a worker could make
    caught: int  # the calls that came before an idle worker would have gone to sleep
    worker_cores: float  # the share of a core that the worker would use, averaged over the trace
    saved_ns: float  # a prediction


def find_short_calls(table: CallTable, places: SourcePlaces, costs: Costs) -> Iterator[ShortCalls]:
    sleeps = table.parent[table.where(lambda function: function.synchronises)]
    blocking = {
        table.functions[n]
        for n in np.unique(table.canonical[table.function[sleeps[sleeps != NONE]]])
    }
    is_short = _short(table, costs)
    for kind in ("ecall", "ocall"):
        short = {}
        for function, rows in table.by_function.items():
            is_own = not (function.synchronises or function.serves_switchless)
            if function.kind == kind and is_own and function not in blocking:
                count = int(looked_up(is_short, rows).sum())
                if count >= max(_MIN_CALLS_EACH, _USUALLY * len(rows)):
                    short[function] = count
        if sum(short.values()) < _MIN_CALLS_IN_ALL:
            continue
        functions = sorted(short, key=lambda function: -short[function])
        is_served = np.isin(table.canonical, list(map(table.functions.index, short)))
        served = rows_of(looked_up(is_served, table.function))
        later = spread(np.arange(1, len(served), dtype=np.int32), _SAMPLE)
        gaps = table.start[served[later]].astype(np.int64) - table.start[served[later - 1]]
        caught = round(float((gaps <= _IDLE_POLL_NS).mean()) * len(served))
        awake = float(gaps.clip(max=_IDLE_POLL_NS).mean()) * len(served)
        saved = caught * (costs.crossing_ns(kind) - costs.hot_call_ns)
        if saved > _MIN_SAVED_SHARE * awake:
            yield ShortCalls(
                kind,
                functions,
                places.usual_place(table.by_function[functions[0]]),
                len(served),
                sum(short.values()),
                caught,
                min(awake / max(table.span_ns, 1), 1),
                saved,
            )


def _short(table: CallTable, costs: Costs) -> Mask:
    """Returns the short calls that a worker could make. A nested ECall must stay on its thread."""
    short: Mask = (table.duration != NONE) & (table.duration <= np.int64(costs.short_ns))
    short &= (table.switchless == 0) & (table.status == 0)
    short &= (table.parent_id == NONE) | table.where(lambda function: function.kind == "ocall")
    return short


def short_call_patterns(found: Sequence[ShortCalls], costs: Costs) -> Iterator[Pattern]:
    for group in found:
        names = [function.name for function in group.functions]
        yield Pattern(
            kind="short-call",
            place=group.place,
            calls=names,
            expression=f"( {' | '.join(names)} )ⁿ",
            formula="n",
            variables={"n": (group.calls, group.calls)},
            instances=group.calls,
            agreeing=group.short,
            agreement=f"calls took under {costs.short_ns / 1000:.2g} µs, crossing included",
            transitions=group.calls,
            wasted_ns=group.saved_ns,
            remarks=[
                f"a polling worker would be awake for {group.caught:,} of them, "
                f"and cost {group.worker_cores:.2f} cores over the trace",
                *(["`callfold suggest` may make them hot"] if group.kind == "ocall" else []),
            ],
            details={"caught": group.caught, "worker_cores": round(group.worker_cores, 4)},
        )
