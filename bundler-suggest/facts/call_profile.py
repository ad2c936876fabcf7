"""What the trace shows of each call, taken by itself."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median_low

import numpy as np

from callfold.analyzer import PUBLISHED, Costs
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.edl import Signature
from callfold.predict.trace_index import TraceIndex
from callfold.store import Call, Frame, Function

_SAMPLE_SIZE = 2001


@dataclass(frozen=True)
class CallProfile:
    """All the traced calls of one ECall or OCall, and what they have in common."""

    calls: list[Call]
    place: Frame  # where the program makes most of the calls
    work_ns: float  # a call's median time beyond its transition; for an ECall, at least its copies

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
        """Counts the calls that made each OCall, except the SDK's for sleeping and waking."""
        made = (
            {c.name for c in call.children if not c.function.synchronises} for call in self.calls
        )
        return Counter(name for names in made for name in names)

    @cached_property
    def synchronising(self) -> int:
        """Counts the calls that slept, or woke another thread."""
        return sum(any(c.function.synchronises for c in call.children) for call in self.calls)

    @property
    def fills_buffers(self) -> bool:
        return any(p.buffer and p.buffer.outward for p in self.signature.parameters)


def find_profiles(index: TraceIndex, costs: Costs) -> dict[str, CallProfile]:
    """Returns the profile of each traced ECall and OCall by name, the most frequent first."""
    by_name = sorted(index.by_name.items(), key=lambda item: -len(item[1]))
    samples = {name: calls[:: len(calls) // _SAMPLE_SIZE + 1] for name, calls in by_name}
    usual = {name: median_low(c.duration or 0 for c in calls) for name, calls in samples.items()}
    # The trace may come from another backend than the one that `costs` describes. So the quickest
    # ECall estimates what a transition took in the trace, up to the price of one.
    ecalls = [usual[name] for name, calls in by_name if calls[0].function.kind == "ecall"]
    transition_ns = min([*ecalls, max(costs.ecall_ns, PUBLISHED.ecall_ns)])
    rows = {call: row for row, call in enumerate(index.trace.calls)}
    places = SourcePlaces(index.trace.table)
    profiles = {}
    for name, calls in by_name:
        place = places.usual_place(np.array([rows[call] for call in samples[name]]))
        work_ns: float = usual[name]  # an OCall is timed outside, so no transition is in its time
        if calls[0].function.kind == "ecall":
            copying_ns = fmean(_copy_ns(call, costs) for call in samples[name][:64])
            work_ns = max(work_ns - transition_ns, copying_ns)
        profiles[name] = CallProfile(calls, place, work_ns)
    return profiles


def _copy_ns(call: Call, costs: Costs) -> float:
    total = 0.0
    for parameter in call.parameters:
        buffer = parameter.buffer
        if buffer and buffer.copied and (found := call.contents(parameter, after=buffer.outward)):
            total += costs.copy_ns(call.function.kind, buffer.inward, buffer.outward, found.size)
    return total
