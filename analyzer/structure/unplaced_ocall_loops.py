"""Reduces the loops among one ECall's OCalls that have no stacks to one for each set of calls.

A loop with an optional call is spelled differently in nearly every ECall, and bursts.py gives a
fold for each spelling. Loops that share a call are taken to be one loop here, whose rounds begin at
its commonest call. So `a a b a` and `a b a b` both become `( a · [ b ] )ⁿ`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median_low

from callfold.analyzer.structure.activations import Activation, Item
from callfold.analyzer.structure.folds import Fold
from callfold.analyzer.structure.merging import merge_without_stacks
from callfold.analyzer.structure.shapes import NOWHERE, Shape, Term, calls_in
from callfold.store import Call


def joined_loops(folds: Sequence[Fold]) -> Iterator[Fold]:
    """Yields the sequences as they are, and the loops joined and without the calls around them."""
    yield from (fold for fold in folds if not fold.loop)
    for names in _linked_names(
        [_names(term) for f in folds for term in f.shape.terms if term.is_loop]
    ):
        parts = [(fold, loops) for fold in folds if (loops := _loops_of(fold, names))]
        (first, loops), *others = parts
        if others or len(loops) > 1:
            series = [own for fold, _ in parts for own in _series(fold.shape, names)]
            shape = _as_one_loop(series)
        else:
            shape = first.shape.only(loops)
        gap_ns = median_low(fold.gap_ns for fold, _ in parts)
        yield Fold("loop", NOWHERE, shape, shape.terms[0], gap_ns)


def _names(term: Term) -> set[str]:
    return {inner.name for inner in term.walk() if inner.name}


def _loops_of(fold: Fold, names: set[str]) -> list[Term]:
    return [term for term in fold.shape.terms if term.is_loop and _names(term) <= names]


def _linked_names(loops: Sequence[set[str]]) -> list[set[str]]:
    groups: list[set[str]] = []
    for names in loops:
        joined = names.union(*(group for group in groups if group & names))
        groups = [*(group for group in groups if not group & names), joined]
    return groups


def _series(shape: Shape, names: set[str]) -> Iterator[list[Call]]:
    """Yields each unbroken series of these calls that has a loop in it."""
    for pass_ in shape.passes:
        for is_own, terms in groupby(pass_, lambda term: _names(term) <= names):
            own = list(terms)
            if is_own and any(term.is_loop for term in own):
                yield [call for term in own for call in calls_in(pass_[term])]


def _as_one_loop(series: Sequence[list[Call]]) -> Shape:
    commonest = Counter(call.name for calls in series for call in calls).most_common(1)[0][0]
    passes: list[list[Item]] = []
    for calls in series:
        rounds: list[list[Item]] = []
        for at, call in enumerate(calls):
            # In an excerpt, all the calls of a round must have one weight.
            if not at or call.name == commonest or call.weight != calls[at - 1].weight:
                rounds.append([])
            rounds[-1].append(call)
        passes.append([Activation(NOWHERE, True, rounds)])
    return merge_without_stacks(passes)
