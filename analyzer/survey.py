"""The part of an analysis that a planner works from: what the program does, not yet in words."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from callfold.analyzer.activations import build_forest
from callfold.analyzer.branches import explains_choices
from callfold.analyzer.bursts import burst_folds
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.excerpt import Excerpt, take_excerpt
from callfold.analyzer.folds import Fold, find_folds
from callfold.analyzer.merging import function_shapes
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.analyzer.polling import polling_patterns
from callfold.analyzer.repeats import Repeat, find_repeats
from callfold.analyzer.shapes import Shape
from callfold.analyzer.short_calls import ShortCalls, find_short_calls
from callfold.analyzer.totals import count_totals
from callfold.progress import Progress, silently
from callfold.store import Trace
from callfold.store.heap import without_collection

_RECURSION_LIMIT = 20_000


@dataclass(frozen=True)
class Survey:
    trace: Trace
    costs: Costs
    transitions: int
    excerpt: Excerpt
    places: Places
    functions: list[Shape]
    folds: list[Fold]  # the loops and sequences, with the most transitions first
    polls: list[Pattern]
    repeats: list[Repeat]
    short_calls: list[ShortCalls]


def survey(
    trace: Trace,
    costs: Costs = PUBLISHED,
    *,
    most: int | None = None,
    progress: Progress = silently,
) -> Survey:
    """With `most`, about so many calls are looked at one by one."""
    with deep_recursion(), without_collection():
        table = trace.table
        places = Places(table)
        progress("finding loops and sequences")
        excerpt = take_excerpt(table, most)
        progress("finding loops and sequences", 0.3)
        shapes, folds = _fold(excerpt, costs)
        polls = list(polling_patterns(excerpt, costs))
        progress("finding repeats")
        return Survey(
            trace,
            costs,
            count_totals(table, costs).transitions,
            excerpt,
            places,
            shapes,
            sorted(folds, key=lambda fold: (-fold.transitions, fold.place)),
            polls,
            list(find_repeats(table, places, most)),
            list(find_short_calls(table, places, costs)),
        )


def _fold(excerpt: Excerpt, costs: Costs) -> tuple[list[Shape], list[Fold]]:
    if not any(stack.sites for stack in excerpt.steps.levels):
        return [], list(burst_folds(excerpt.runs, costs))
    forest = build_forest(excerpt.runs, excerpt.steps)
    shapes = function_shapes(forest, explains_choices)
    return shapes, [fold for shape in shapes for fold in find_folds(shape, costs)]


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Trees are as deep as the traced stacks, inlining and loops included."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
