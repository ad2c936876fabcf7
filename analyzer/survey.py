"""The first half of an analysis: the loops, sequences and repeats that the planner works from.

analysis.py adds the statistics, and turns these findings into the patterns of the report.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from callfold.analyzer.dataflow.branches import explains_choices
from callfold.analyzer.metrics.costs import PUBLISHED, Costs
from callfold.analyzer.metrics.totals import count_totals
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.patterns.polling import polling_patterns
from callfold.analyzer.patterns.repeats import Repeat, ecall_readers, find_repeats
from callfold.analyzer.patterns.short_calls import ShortCalls, find_short_calls
from callfold.analyzer.sampling.excerpt import Excerpt, own_ecalls, take_excerpt
from callfold.analyzer.structure.activations import build_forest
from callfold.analyzer.structure.bursts import burst_folds
from callfold.analyzer.structure.folds import Fold, find_folds
from callfold.analyzer.structure.interpreted_loops import unplaced_folds
from callfold.analyzer.structure.merging import function_shapes
from callfold.analyzer.structure.shapes import Shape
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.store import Trace

_RECURSION_LIMIT = 20_000


@dataclass(frozen=True)
class Survey:
    trace: Trace
    costs: Costs
    transitions: int
    excerpt: Excerpt
    places: SourcePlaces
    functions: list[Shape]  # a shape for each job of each function (see structure/merging.py)
    folds: list[Fold]  # the loops and sequences, with the most transitions first
    polls: list[Pattern]
    repeats: list[Repeat]
    short_calls: list[ShortCalls]


def survey(
    trace: Trace,
    costs: Costs = PUBLISHED,
    *,
    most: int | None = None,
    with_folds: bool = True,
    progress: Progress = silently,
) -> Survey:
    """Surveys a trace. With `most`, only about so many calls are examined one by one.

    The loops, sequences and polls take most of the time, and only bundles need them.
    """
    with deep_recursion(), without_collection():
        table = trace.table
        places = SourcePlaces(table)
        progress("finding loops and sequences")
        excerpt = take_excerpt(table, own_ecalls(table), most)
        progress("finding loops and sequences", 0.3)
        shapes, folds = _shapes_and_folds(excerpt, costs) if with_folds else ([], [])
        polls = list(polling_patterns(excerpt, costs)) if with_folds else []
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
            list(find_repeats(table, ecall_readers(table), places, most)),
            list(find_short_calls(table, places, costs)),
        )


def _shapes_and_folds(excerpt: Excerpt, costs: Costs) -> tuple[list[Shape], list[Fold]]:
    if not any(stack.sites for stack in excerpt.steps.levels):
        return [], list(burst_folds(excerpt.runs, costs))
    forest = build_forest(excerpt.runs, excerpt.steps)
    shapes = function_shapes(forest, explains_choices)
    folds = [fold for shape in shapes for fold in find_folds(shape, costs)]
    return shapes, [*folds, *unplaced_folds(forest, excerpt.steps, costs)]


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Raises Python's recursion limit for the analyzer's recursive walks.

    The trees that they walk are as deep as the traced stacks, with inlined frames and loops.
    """
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
