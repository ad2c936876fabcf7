"""The figures of one variant over the rounds of a replay, or of a rerun of the program."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import comb
from statistics import median, median_low, quantiles
from typing import NamedTuple

from callfold.hotcall.tally import Tally
from callfold.store import Plan
from callfold.store.prediction import Prediction

_CONFIDENCE = 0.95


class Spread(NamedTuple):
    median: float
    quartiles: tuple[float, float]
    interval: tuple[float, float]  # for the median
    confidence: float  # of that interval: under six rounds, it cannot reach 95%


def spread(samples: Sequence[float]) -> Spread:
    """The interval comes from the order of the samples alone, and so assumes no distribution."""
    ordered, n = sorted(samples), len(samples)

    def confidence(skipped: int) -> float:
        return 1 - 2 * sum(comb(n, k) for k in range(skipped + 1)) / (1 << n)

    skipped = 0
    while confidence(skipped + 1) >= _CONFIDENCE:
        skipped += 1
    first, _, third = quantiles(ordered, method="inclusive") if n > 1 else ordered * 3
    interval = ordered[skipped], ordered[-1 - skipped]
    return Spread(median(ordered), (first, third), interval, confidence(skipped))


class Run(NamedTuple):
    nanoseconds: int
    cpu_nanoseconds: int
    transitions: int
    crossings: int | None


@dataclass
class Variant:
    name: str
    plan: Plan | None = None  # with just its suggestions; None for the plain variant
    folds: bool = True  # false if the plan gave it nothing to do, so that it shows nothing
    prediction: Prediction | None = None
    runs: list[Run] = field(default_factory=list)
    cold_runs: list[Run] = field(default_factory=list)
    call_times: list[float] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    problem: str = ""  # how its results differ from the plain one's; it is then not timed

    def fail_if_any(self, tallies: Sequence[Tally]) -> None:
        for tally in tallies:
            if tally.failure and not self.problem:
                self.problem = f"suggestion {tally.suggestion.id}: {tally.failure}"

    def count(self, figure: str) -> int | None:
        counts = [getattr(run, figure) for run in self.runs]
        return None if self.problem or not counts or None in counts else int(median_low(counts))

    def times(self, figure: str = "nanoseconds", *, cold: bool = False) -> list[float]:
        runs = self.cold_runs if cold else self.runs
        return [] if self.problem else [getattr(run, figure) for run in runs]

    def savings(self, plain: "Variant", *, cold: bool = False) -> list[float]:
        """Round by round, which takes out the machine's drift."""
        pairs = zip(plain.times(cold=cold), self.times(cold=cold), strict=False)
        return [before - after for before, after in pairs]


@dataclass(frozen=True)
class Measured:
    variants: list[Variant]  # the plain one first
    backend: str
    timed: str  # what the times are of
    compared: str  # what was the same in every run
    caveats: list[str]
    counts: dict[str, int] = field(default_factory=dict)  # of the calls behind those two
