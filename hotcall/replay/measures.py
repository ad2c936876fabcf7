"""Holds each variant's measurements over the rounds of a replay, and their statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import comb
from statistics import median, median_low, quantiles
from typing import NamedTuple

from callfold.hotcall.run.tally import Tally
from callfold.predict.prediction import Prediction
from callfold.store import Plan

_CONFIDENCE = 0.95


class Spread(NamedTuple):
    median: float
    quartiles: tuple[float, float]
    interval: tuple[float, float]  # the confidence interval of the median
    confidence: float  # the interval's confidence level, which is below 95% for under six rounds


def spread(samples: Sequence[float]) -> Spread:
    """Returns the median of the samples, with its confidence interval from the sign test.

    The interval is found by dropping as many samples from both ends as the confidence level allows.
    It depends only on the order of the samples, and so assumes no distribution.
    """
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
    crossings: int | None  # real entries and exits of the enclave; None if they were not counted
    folded: int | None = None  # a program's ECalls minus the transitions that they took


@dataclass
class Variant:
    name: str
    plan: Plan | None = None  # holds only this variant's suggestions; None for the plain variant
    folds: bool = True  # false if no suggestion applied to any call, so that the run proves nothing
    prediction: Prediction | None = None
    runs: list[Run] = field(default_factory=list)
    cold_runs: list[Run] = field(default_factory=list)
    call_times: list[float] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    problem: str = ""  # how its results differ from the plain variant's; if set, it is not timed
    # What "the same results" leaves out: ECalls that vary by themselves, or "output".
    not_compared: list[str] = field(default_factory=list)

    @property
    def is_standing(self) -> bool:
        """Whether `callfold run` would apply each of its suggestions, as the plan stands."""
        return bool(self.plan and self.plan.standing == list(self.plan.suggestions))

    def fail_if_any(self, tallies: Sequence[Tally]) -> None:
        for tally in tallies:
            if tally.failure and not self.problem:
                self.problem = f"suggestion {tally.suggestion.id}: {tally.failure}"

    def counts(self, figure: str) -> list[int]:
        """Returns each round's count, or none at all if the figure was not counted."""
        counts = [getattr(run, figure) for run in self.runs]
        return [] if self.problem or None in counts else counts

    def count(self, figure: str) -> int | None:
        counts = self.counts(figure)
        return median_low(counts) if counts else None

    def transitions_saved(self, plain: "Variant") -> list[int]:
        """Returns the transitions saved in each round."""
        pairs = zip(plain.counts("transitions"), self.counts("transitions"), strict=False)
        return [before - after for before, after in pairs]

    def count_saved(self, plain: "Variant") -> int | None:
        before, after = plain.count("transitions"), self.count("transitions")
        return None if before is None or after is None else before - after

    def speedup(self, plain: "Variant", *, cold: bool = False) -> float | None:
        before, after = plain.times(cold=cold), self.times(cold=cold)
        return median(before) / max(median(after), 1) if before and after and self.folds else None

    def times(self, figure: str = "nanoseconds", *, cold: bool = False) -> list[float]:
        runs = self.cold_runs if cold else self.runs
        return [] if self.problem else [getattr(run, figure) for run in runs]

    def savings(self, plain: "Variant", *, cold: bool = False) -> list[float]:
        """Returns the time saved in each round. Pairing the rounds cancels the machine's drift."""
        pairs = zip(plain.times(cold=cold), self.times(cold=cold), strict=False)
        return [before - after for before, after in pairs]


@dataclass(frozen=True)
class Measured:
    """The result of a replay. `timed` and `compared` are phrases for the report."""

    variants: list[Variant]  # the plain one first
    backend: str
    timed: str  # what the times cover, such as "the calls alone"
    compared: str  # what was compared between runs, such as "the exit status"
    caveats: list[str]
    # The numbers of calls or lines that were compared, and of those that were not.
    counts: dict[str, int] = field(default_factory=dict)
    is_incomplete: bool = False  # whether running the program itself would check more
