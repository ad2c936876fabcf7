"""Everything that the analyzer can say about one trace."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from callfold.analyzer.activations import build_forest
from callfold.analyzer.branch_patterns import branch_patterns
from callfold.analyzer.branches import Branch, explains_choices, find_branches
from callfold.analyzer.buffers import buffer_pattern, buffer_uses
from callfold.analyzer.bursts import burst_folds
from callfold.analyzer.callgraph import CallNode, call_graph
from callfold.analyzer.contention import contention_patterns
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.edges import Origins
from callfold.analyzer.excerpt import Excerpt, take_excerpt
from callfold.analyzer.fold_patterns import fold_pattern
from callfold.analyzer.folds import Fold, find_folds
from callfold.analyzer.merging import function_shapes
from callfold.analyzer.ocalls import ocall_patterns
from callfold.analyzer.paging import Paging, paging_statistics
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.analyzer.polling import polling_patterns
from callfold.analyzer.repeats import Repeat, find_repeats, repeat_patterns
from callfold.analyzer.shapes import Shape
from callfold.analyzer.short_calls import ShortCalls, find_short_calls, short_call_patterns
from callfold.analyzer.statistics import CallStatistics, call_statistics
from callfold.analyzer.totals import Totals, count_totals
from callfold.analyzer.waits import Waits, find_waits
from callfold.progress import Progress, silently
from callfold.store import Stack, Trace
from callfold.store.heap import without_collection

EXAMINED = 50_000  # calls that can be looked at one by one in a few seconds
_RECURSION_LIMIT = 20_000  # trees are as deep as the traced stacks, inlining and loops included


@dataclass(frozen=True)
class Analysis:
    trace: Trace
    costs: Costs
    totals: Totals
    calls: list[CallStatistics]
    graph: CallNode
    patterns: list[Pattern]  # of every kind, the costliest first
    waits: list[Waits]
    paging: list[Paging]
    examined: int | None  # the ECalls in the excerpt, if there is one
    is_estimate: bool  # the excerpt does not give the exact counts of loops and sequences
    # What the patterns rest on, which a planner needs more of.
    functions: list[Shape]
    folds: list[Fold]  # the loops and sequences, with the most transitions first
    branches: list[Branch]
    repeats: list[Repeat]
    short_calls: list[ShortCalls]

    @property
    def transitions(self) -> int:
        return self.totals.transitions


def analyze(
    trace: Trace,
    costs: Costs = PUBLISHED,
    *,
    most: int | None = None,
    progress: Progress = silently,
) -> Analysis:
    """With `most`, about so many calls are looked at one by one. The statistics are of all."""
    with _deep_recursion(), without_collection():
        return _analyze(trace, costs, most if most and len(trace.calls) > most else None, progress)


def _analyze(trace: Trace, costs: Costs, most: int | None, progress: Progress) -> Analysis:
    table = trace.table
    places, origins = Places(table), Origins(trace)
    progress("finding loops and sequences")
    excerpt = take_excerpt(table, most)
    progress("finding loops and sequences", 0.3)
    shapes, folds = _fold(excerpt, costs)
    progress("finding loops and sequences", 0.7)
    branches = [branch for shape in shapes for branch in find_branches(shape)]
    patterns = [
        *(
            fold_pattern(fold, excerpt, origins, costs)
            for fold in folds
            if fold.gap_ns <= 10 * costs.close_ns
        ),
        *branch_patterns(branches, costs),
        *polling_patterns(excerpt, costs),
    ]
    progress("finding repeats")
    repeats = list(find_repeats(table, places, most))
    progress("counting")
    short_calls = list(find_short_calls(table, places, costs))
    buffers = list(buffer_uses(table, places, most))
    patterns += [
        *repeat_patterns(repeats, costs),
        *ocall_patterns(table, places, costs),
        *filter(None, (buffer_pattern(use, costs) for use in buffers)),
        *contention_patterns(table, places, costs),
    ]
    progress("counting", 0.5)
    return Analysis(
        trace,
        costs,
        totals=count_totals(table, costs, sum(use.cost_ns(costs) for use in buffers)),
        calls=call_statistics(trace),
        graph=call_graph(table),
        # A worker saves no transition, so it comes after whatever does.
        patterns=[*_ranked(patterns), *short_call_patterns(short_calls, costs)],
        waits=find_waits(trace, most),
        paging=paging_statistics(trace),
        examined=sum(map(len, excerpt.runs)) if most else None,
        is_estimate=not excerpt.is_exact,
        functions=shapes,
        folds=sorted(folds, key=lambda fold: (-fold.transitions, fold.place)),
        branches=branches,
        repeats=repeats,
        short_calls=short_calls,
    )


def _fold(excerpt: Excerpt, costs: Costs) -> tuple[list[Shape], list[Fold]]:
    if not any(stack.sites for stack in excerpt.steps.levels):
        return [], list(burst_folds(excerpt.runs, costs))
    forest = build_forest(excerpt.runs, excerpt.steps)
    shapes = function_shapes(forest, explains_choices)
    return shapes, [fold for shape in shapes for fold in find_folds(shape, costs)]


def _ranked(patterns: Sequence[Pattern]) -> list[Pattern]:
    """Without those that only say again, and less well, what another says."""
    polls = [p for p in patterns if p.kind == "polling"]
    polled = {name for poll in polls for name in poll.calls}
    choices = {(p.place, frozenset(p.calls)) for p in patterns if p.kind == "branch"}

    def is_said(p: Pattern) -> bool:
        if p.kind == "sequence":
            own = (poll for poll in polls if poll.place.function == p.place.function)
            is_polled = any(set(p.calls) == set(poll.calls) for poll in own)
            return is_polled or (p.place, frozenset(p.calls)) in choices
        if p.kind == "loop":
            return any(poll.place == p.place and set(p.calls) <= set(poll.calls) for poll in polls)
        return p.kind == "repeat" and p.calls[0] in polled

    kept = sorted((p for p in patterns if not is_said(p)), key=lambda p: (-p.wasted_ns, p.place))
    # A sequence whose calls are all in costlier patterns adds little, and goes last.
    covered: set[Stack] = set()
    own: list[Pattern] = []
    parts: list[Pattern] = []
    for pattern in kept:
        is_part = (
            pattern.kind == "sequence" and pattern.place.function and pattern.stacks <= covered
        )
        (parts if is_part else own).append(pattern)
        covered |= pattern.stacks
    return own + parts


@contextmanager
def _deep_recursion() -> Iterator[None]:
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(max(before, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)
