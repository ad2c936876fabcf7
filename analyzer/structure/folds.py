"""Picks out of a function's shape the loops and sequences whose calls could share a transition.

The terms are first cut into *spans* wherever the program usually spends a long time between two of
them. In a span, each loop takes the calls that lead up to it, and the last loop also takes the
calls after it. The calls between the loops are candidates for sequences as well. The search then
goes on in each loop's body.

So `open · ( get )ⁿ · close` is one loop fold if all its calls come back to back. If the program
usually waits before `close`, the fold is just `open · ( get )ⁿ`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from statistics import median_low

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.structure.chance import has_random_rounds, linked_groups
from callfold.analyzer.structure.formulas import Formula, infer_formula
from callfold.analyzer.structure.shapes import (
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

_LONG_SEQUENCE = 4  # A sequence of so many calls is reported even if it ran only once.
_MIN_MEAN_ROUNDS = 1.25  # An outer loop that averages fewer rounds is taken to pause between them.


@dataclass(frozen=True, eq=False)
class Fold:
    """A loop or a sequence whose calls could share one transition."""

    kind: str  # "loop" or "sequence"
    place: Frame  # NOWHERE if the calls have no stacks
    shape: Shape  # A loop's shape includes the calls just before and after the loop.
    loop: Term | None  # None for a sequence
    gap_ns: int  # the median time outside the enclave, between rounds or between calls

    @property
    def calls(self) -> list[str]:
        """The names of the ECalls in the loop, or in the whole shape if no loop has a place."""
        terms = [self.loop] if self.loop and self.place.function else self.shape.terms
        return Shape(terms, []).names

    @cached_property
    def formula(self) -> Formula:
        return infer_formula(self.shape)

    @cached_property
    def transitions(self) -> int:
        return count_calls(self.shape.passes)


def find_folds(shape: Shape, costs: Costs) -> Iterator[Fold]:
    """Yields the loops and sequences of a shape, with those nested in its loops."""
    for span in _back_to_back_spans(shape, costs):
        loops = [term for term in span if term.is_loop]
        start = 0
        for loop in loops:
            end = len(span) if loop is loops[-1] else span.index(loop) + 1
            yield from _loop_folds(shape.only(span[start:end]), loop, costs)
            start = end
        straight: list[Term] = []
        for term in [*span, None]:
            if term is None or term.is_loop:
                for linked in linked_groups(shape.only(straight)):
                    yield from _sequence_folds(shape.only(linked))
                straight = []
            else:
                straight.append(term)


def _back_to_back_spans(shape: Shape, costs: Costs) -> Iterator[list[Term]]:
    """Cuts the terms wherever the median gap between two of them is long.

    A callee's loop is reported for the callee. Here it ends a span and is left out, and so is a
    recursive term.
    """
    span: list[Term] = []
    for term in shape.terms:
        is_left_out = (term.is_loop and not term.is_own_loop) or term.is_recursive
        if is_left_out or _gap_before(term, shape.passes) > costs.close_ns:
            yield span
            span = []
        if not is_left_out:
            span.append(term)
    yield span


def round_gaps(shape: Shape, loop: Term) -> list[int]:
    """Returns a sample of the times that the program spent between two rounds of a loop."""
    pairs = [pair for pass_ in shape.passes for pair in pairwise(rounds(pass_, loop))]
    return [first_call(after).gap_after(last_call(before)) for before, after in sample(pairs)]


def call_gaps(shape: Shape) -> list[int]:
    """Returns a sample of the times that the program spent between two calls of a pass."""
    passes = sample([pass_ for pass_ in shape.passes if len(pass_) > 1] or shape.passes)
    return [b.gap_after(a) for pass_ in passes for a, b in pairwise(calls_in(pass_))]


def _loop_folds(region: Shape, loop: Term, costs: Costs) -> Iterator[Fold]:
    gaps = round_gaps(region, loop)
    body = region.inside(loop)
    has_inner_loop = any(term.is_loop for term in body.terms)
    # A pause can split a loop into two executions (see activations.py). So a loop that nearly
    # always pauses has mostly one round in each, and only its few short gaps remain in `gaps`.
    executions = sum(loop in pass_ for pass_ in region.passes)
    usually_pauses = has_inner_loop and len(body.passes) < _MIN_MEAN_ROUNDS * executions
    is_tight = (
        bool(gaps)
        and median_low(gaps) <= costs.close_ns
        and not usually_pauses
        and not has_random_rounds(body)
    )
    is_uniform = not has_inner_loop and all(always for _, always in body.groups())
    # A loop whose rounds differ, and come slowly or at random, is an event loop and no fold.
    if is_tight or (gaps and is_uniform):
        yield Fold("loop", loop.path[0], region, loop, median_low(gaps))
    # A tight loop's fold already covers the sequences in its body.
    yield from (fold for fold in find_folds(body, costs) if fold.loop or not is_tight)


def _sequence_folds(region: Shape) -> Iterator[Fold]:
    # Calls that all come through one callee are that callee's sequence.
    if len({term.visit for term in region.terms}) < 2:
        return
    spanning = (pass_ for pass_ in region.passes if len({term.visit for term in pass_}) > 1)
    examples = list(islice(spanning, 2))
    if count_passes(examples) > 1 or (examples and len(examples[0]) >= _LONG_SEQUENCE):
        yield Fold("sequence", region.frame, region, None, median_low(call_gaps(region)))


def _gap_before(term: Term, passes: Sequence[Pass]) -> int:
    """Returns the median time between a term and whichever term ran just before it."""
    gaps = [
        first_call(pass_[term]).gap_after(last_call(pass_[before]))
        for pass_ in sample([pass_ for pass_ in passes if term in pass_])
        for before, after in pairwise(pass_)
        if after is term
    ]
    return median_low(gaps) if gaps else 0
