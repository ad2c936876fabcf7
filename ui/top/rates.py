"""Computes the rates and latencies of the calls in one of `top`'s intervals."""

from collections.abc import Mapping
from typing import NamedTuple

from callfold.analyzer import Costs
from callfold.store.trace.reading.growing_trace import Interval, IntervalCount
from callfold.tracer.collector.collector import TracedFunction
from callfold.ui.display.text import duration

COLUMNS = ("call", "kind", "calls/s>", "failed>", "mean>", "max>", "of a core>")


class Rate(NamedTuple):
    """The figures of one ECall or OCall in an interval, in the order of `COLUMNS`."""

    name: str
    kind: str
    per_second: float
    failed: int
    mean_ns: float
    max_ns: int
    busy: float  # the time spent in the call, as a share of one core

    @property
    def cells(self) -> list[str]:
        counts = (f"{self.per_second:,.1f}", f"{self.failed:,}")
        times = [duration(ns) if self.per_second else "-" for ns in (self.mean_ns, self.max_ns)]
        return [self.name, self.kind, *counts, *times, f"{self.busy:.1%}"]


class IntervalRates(NamedTuple):
    calls: list[Rate]  # the most frequent first
    in_transitions: float  # the predicted time in transitions, as a share of one core
    lost: int
    backend: str

    @property
    def per_second(self) -> float:
        return sum(rate.per_second for rate in self.calls)

    @property
    def headline(self) -> str:
        share = f"{self.in_transitions:.1%} of a core in transitions (predicted)"
        return f"{self.per_second:,.0f} transitions/s, {share}, {self.lost:,} lost"


def rates_of(
    interval: Interval, seconds: float, functions: Mapping[int, TracedFunction], costs: Costs
) -> IntervalRates:
    def rate(count: IntervalCount, seen: TracedFunction) -> Rate:
        mean = count.total_ns / max(count.calls - count.failed, 1)
        busy = count.total_ns / 1e9 / seconds
        return Rate(
            seen.name, seen.kind, count.calls / seconds, count.failed, mean, count.max_ns, busy
        )

    named = [
        (count, functions[count.function])
        for count in interval.tallies
        if count.function in functions
    ]
    cost = sum(
        (count.calls - count.switchless)
        * (costs.ocall_ns if seen.kind == "ocall" else costs.ecall_ns)
        + count.switchless * costs.hot_call_ns
        for count, seen in named
    )
    rates = sorted((rate(*each) for each in named), key=lambda r: (-r.per_second, r.name))
    return IntervalRates(
        rates, cost / 1e9 / seconds, interval.lost, interval.backend or "not yet known"
    )
