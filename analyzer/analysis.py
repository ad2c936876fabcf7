"""Everything that the analyzer can say about one trace."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from callfold.analyzer.activations import activations, build_trees
from callfold.analyzer.callgraph import CallNode, call_graph
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.patterns import Pattern, find_patterns
from callfold.analyzer.shapes import Shape, function_shapes
from callfold.analyzer.statistics import CallStatistics, call_statistics
from callfold.store import Call, Trace

# The uRTS refuses these without entering: a bad id of either kind, no free TCS, a lost enclave.
_NEVER_ENTERED = (0x2002, 0x1003, 0x0004)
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
    patterns: list[Pattern]  # the costliest first


def analyze(trace: Trace, costs: Costs = PUBLISHED) -> Analysis:
    with _deep_recursion():
        trees = build_trees(trace.runs)
        shapes = function_shapes(items for tree in trees for items in activations(tree))
        patterns = [pattern for shape in shapes for pattern in find_patterns(shape, costs)]
        graph = call_graph(trace.calls)
    made = [call for call in trace.calls if _left_its_side(call)]
    return Analysis(
        trace,
        costs,
        transitions=len(made),
        crossings=(sum(not call.switchless for call in made), len(made)),
        calls=call_statistics(trace.calls),
        graph=graph,
        functions=shapes,
        patterns=sorted(patterns, key=lambda pattern: (-pattern.transitions, pattern.place)),
    )


def _left_its_side(call: Call) -> bool:
    return call.status not in _NEVER_ENTERED or bool(call.children)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
