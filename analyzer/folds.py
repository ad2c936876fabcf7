"""Picks out of each function's shape its loops and its back-to-back sequences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from statistics import median_low

from callfold.analyzer.chance import is_haphazard, linked_runs
from callfold.analyzer.costs import Costs
from callfold.analyzer.formulas import Formula, infer_formula
from callfold.analyzer.shapes import (
    Pass,
    Shape,
    Term,
    calls_in,
    count_calls,
    count_passes,
    first_call,
    last_call,
    rounds,
    sample,
)
from callfold.store import Frame

_LONG_SEQUENCE = 4  # worth a mention even if it ran only once
_MOSTLY = 4


@dataclass(frozen=True, eq=False)
class Fold:
    kind: str  # "loop" or "sequence"
    place: Frame  # with no function if the calls have no stacks
    shape: Shape  # a loop comes with the calls just before and after it
    loop: Term | None
    gap_ns: int  # the usual time outside the enclave, between rounds or between calls

    @property
    def calls(self) -> list[str]:
        terms = [self.loop] if self.loop and self.place.function else self.shape.terms
        return Shape(terms, []).names

    @cached_property
    def formula(self) -> Formula:
        return infer_formula(self.shape)

    @cached_property
    def transitions(self) -> int:
        return count_calls(self.shape.passes)


def find_folds(shape: Shape, costs: Costs) -> Iterator[Fold]:
    """A callee's loop is the callee's pattern, and ends a sequence here, as recursion does."""
    for stretch in _stretches(shape, costs):
        loops = [term for term in stretch if term.is_loop]
        start = 0
        for loop in loops:
            end = len(stretch) if loop is loops[-1] else stretch.index(loop) + 1
            yield from _loop(shape.only(stretch[start:end]), loop, costs)
            start = end
        straight: list[Term] = []
        for term in [*stretch, None]:
            if term is None or term.is_loop:
                for linked in linked_runs(shape.only(straight)):
                    yield from _sequence(shape.only(linked))
                straight = []
            else:
                straight.append(term)


def _stretches(shape: Shape, costs: Costs) -> Iterator[list[Term]]:
    """The runs of terms with little time between them."""
    stretch: list[Term] = []
    for term in shape.terms:
        foreign = (term.is_loop and not term.is_own_loop) or term.is_recursive
        if foreign or _gap_before(term, shape.passes) > costs.close_ns:
            yield stretch
            stretch = []
        if not foreign:
            stretch.append(term)
    yield stretch


def round_gaps(shape: Shape, loop: Term) -> list[int]:
    pairs = [pair for done in shape.passes for pair in pairwise(rounds(done, loop))]
    return [first_call(after).gap_after(last_call(before)) for before, after in sample(pairs)]


def call_gaps(shape: Shape) -> list[int]:
    passes = sample([done for done in shape.passes if len(done) > 1] or shape.passes)
    return [b.gap_after(a) for done in passes for a, b in pairwise(calls_in(done))]


def _loop(region: Shape, loop: Term, costs: Costs) -> Iterator[Fold]:
    gaps = round_gaps(region, loop)
    body = region.inside(loop)
    # Pauses part a loop's runs, so one that nearly always pauses shows only its few short gaps.
    runs = sum(loop in done for done in region.passes)
    pauses = _MOSTLY * (len(body.passes) - runs) < runs and any(t.is_loop for t in body.terms)
    close = bool(gaps) and median_low(gaps) <= costs.close_ns and not pauses
    close = close and not is_haphazard(body)
    uniform = all(always and not any(t.is_loop for t in terms) for terms, always in body.groups())
    # A loop that does something else each time, slowly or at random, is an event loop.
    if close or (gaps and uniform):
        yield Fold("loop", loop.path[0], region, loop, median_low(gaps))
    inner = find_folds(body, costs)
    yield from (pattern for pattern in inner if pattern.loop or not close)


def _sequence(region: Shape) -> Iterator[Fold]:
    # Calls that all come through one callee are that callee's sequence.
    if len({term.visit for term in region.terms}) < 2:
        return
    spanning = (done for done in region.passes if len({term.visit for term in done}) > 1)
    whole = list(islice(spanning, 2))
    if count_passes(whole) > 1 or (whole and len(whole[0]) >= _LONG_SEQUENCE):
        yield Fold("sequence", region.frame, region, None, median_low(call_gaps(region)))


def _gap_before(term: Term, passes: Sequence[Pass]) -> int:
    gaps = [
        first_call(done[term]).gap_after(last_call(done[before]))
        for done in sample([done for done in passes if term in done])
        for before, after in pairwise(done)
        if after is term
    ]
    return median_low(gaps) if gaps else 0
