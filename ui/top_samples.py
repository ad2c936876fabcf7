"""The rates and latencies of one of `top`'s intervals."""

from collections.abc import Mapping
from typing import NamedTuple

from callfold.analyzer import Costs
from callfold.store.live import Interval, Tally
from callfold.tracer.collector import Seen
from callfold.ui.text import duration

COLUMNS = ("call", "kind", "calls/s>", "failed>", "mean>", "max>", "of a core>")


class Rate(NamedTuple):
    name: str
    kind: str
    per_second: float
    failed: int
    mean_ns: float
    max_ns: int
    busy: float  # in cores

    @property
    def cells(self) -> list[str]:
        counts = (f"{self.per_second:,.1f}", f"{self.failed:,}")
        times = [duration(ns) if self.per_second else "-" for ns in (self.mean_ns, self.max_ns)]
        return [self.name, self.kind, *counts, *times, f"{self.busy:.1%}"]


class Sample(NamedTuple):
    rates: list[Rate]  # the most frequent first
    in_transitions: float  # in cores; a prediction
    lost: int
    backend: str

    @property
    def per_second(self) -> float:
        return sum(rate.per_second for rate in self.rates)

    @property
    def headline(self) -> str:
        share = f"{self.in_transitions:.1%} of a core in transitions (predicted)"
        return f"{self.per_second:,.0f} transitions/s, {share}, {self.lost:,} lost"


def sample_of(
    interval: Interval, seconds: float, functions: Mapping[int, Seen], costs: Costs
) -> Sample:
    def rate(tally: Tally, seen: Seen) -> Rate:
        mean, busy = (
            tally.total_ns / max(tally.calls - tally.failed, 1),
            tally.total_ns / 1e9 / seconds,
        )
        return Rate(
            seen.name, seen.kind, tally.calls / seconds, tally.failed, mean, tally.max_ns, busy
        )

    named = [(t, functions[t.function]) for t in interval.tallies if t.function in functions]
    cost = sum(
        (tally.calls - tally.switchless)
        * (costs.ocall_ns if seen.kind == "ocall" else costs.ecall_ns)
        + tally.switchless * costs.hot_call_ns
        for tally, seen in named
    )
    rates = sorted((rate(*each) for each in named), key=lambda r: (-r.per_second, r.name))
    return Sample(rates, cost / 1e9 / seconds, interval.lost, interval.backend or "not yet known")
