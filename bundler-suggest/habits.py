"""What the trace shows of each call, taken by itself."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_low

import numpy as np

from callfold.analyzer import PUBLISHED, Costs
from callfold.analyzer.places import Places
from callfold.edl import Signature
from callfold.store import Call, Frame, Function
from callfold.store.recorded import Recorded

_SAMPLE = 2001


@dataclass(frozen=True)
class Habit:
    calls: list[Call]
    place: Frame  # where most are made
    work_ns: float  # the usual time of one beyond its transition, copies included

    @property
    def function(self) -> Function:
        return self.calls[0].function

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def signature(self) -> Signature:
        return self.function.signature or Signature(self.name)

    @cached_property
    def results(self) -> set[int]:
        return {call.signed_result for call in self.calls if call.status == 0}

    @cached_property
    def ocalls(self) -> Counter[str]:
        """How many of its calls made each OCall, other than to sleep or to wake a thread."""
        made = (
            {c.name for c in call.children if not c.function.synchronises} for call in self.calls
        )
        return Counter(name for names in made for name in names)

    @cached_property
    def synchronising(self) -> int:
        """How many of its calls slept, or woke another thread."""
        return sum(any(c.function.synchronises for c in call.children) for call in self.calls)

    @property
    def fills_buffers(self) -> bool:
        return any(p.buffer and p.buffer.outward for p in self.signature.parameters)


def find_habits(recorded: Recorded, costs: Costs) -> dict[str, Habit]:
    """The most frequent first."""
    by_name = sorted(recorded.by_name.items(), key=lambda item: -len(item[1]))
    samples = {name: calls[:: len(calls) // _SAMPLE + 1] for name, calls in by_name}
    usual = {name: median_low(c.duration or 0 for c in calls) for name, calls in samples.items()}
    # The backend that was recorded may not be the one that is priced: the quickest call shows
    # what a transition took there.
    ecalls = [usual[name] for name, calls in by_name if calls[0].function.kind == "ecall"]
    transition_ns = min([*ecalls, max(costs.ecall_ns, PUBLISHED.ecall_ns)])
    rows = {call: row for row, call in enumerate(recorded.trace.calls)}
    places = Places(recorded.trace.table)
    return {
        name: Habit(
            calls,
            places.usual(np.array([rows[call] for call in samples[name]])),
            max(usual[name] - transition_ns, fmean(_copy_ns(c, costs) for c in samples[name][:64])),
        )
        for name, calls in by_name
    }


def _copy_ns(call: Call, costs: Costs) -> float:
    total = 0.0
    for parameter in call.parameters:
        buffer = parameter.buffer
        if buffer and buffer.copied and (found := call.contents(parameter, after=buffer.outward)):
            total += costs.copy_ns(call.function.kind, buffer.inward, buffer.outward, found.size)
    return total
