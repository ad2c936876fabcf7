"""Everything that the analyzer can say about one trace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from callfold.analyzer.activations import build_forest
from callfold.analyzer.bursts import burst_folds
from callfold.analyzer.callgraph import CallNode, call_graph
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.excerpt import take_excerpt
from callfold.analyzer.folds import Fold, find_folds
from callfold.analyzer.merging import function_shapes
from callfold.analyzer.paging import Paging, paging_statistics
from callfold.analyzer.shapes import Shape
from callfold.analyzer.statistics import CallStatistics, call_statistics
from callfold.analyzer.unrolled import roll_up
from callfold.analyzer.waits import Waits, find_waits
from callfold.store import Call, Trace
from callfold.store.heap import without_collection
from callfold.store.status import NEVER_ENTERED

_RECURSION_LIMIT = 20_000  # trees are as deep as the traced stacks, inlining and loops included


@dataclass(frozen=True)
class Analysis:
    trace: Trace
    costs: Costs
    transitions: int
    crossings: tuple[int, int]  # least and most: a switchless call may have fallen back
    calls: list[CallStatistics]
    graph: CallNode
    functions: list[Shape]
    folds: list[Fold]  # the costliest first
    waits: list[Waits]
    paging: list[Paging]


def analyze(trace: Trace, costs: Costs = PUBLISHED) -> Analysis:
    with _deep_recursion(), without_collection():
        return _analyze(trace, costs)


def _analyze(trace: Trace, costs: Costs) -> Analysis:
    excerpt = take_excerpt(trace.table, None)
    stacked = any(stack.sites for stack in excerpt.steps.levels)
    forest = build_forest(excerpt.runs if stacked else [], excerpt.steps)
    roll_up(forest)
    shapes = function_shapes(forest, lambda _: False)
    patterns = [pattern for shape in shapes for pattern in find_folds(shape, costs)]
    patterns += burst_folds([] if stacked else excerpt.runs, costs)
    made = [call for call in trace.calls if _left_its_side(call)]
    return Analysis(
        trace,
        costs,
        transitions=len(made),
        crossings=(sum(not call.switchless for call in made), len(made)),
        calls=call_statistics(trace),
        graph=call_graph(trace.table),
        functions=shapes,
        folds=sorted(patterns, key=lambda pattern: (-pattern.transitions, pattern.place)),
        waits=find_waits(trace),
        paging=paging_statistics(trace),
    )


def _left_its_side(call: Call) -> bool:
    return call.status not in NEVER_ENTERED or bool(call.children)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
