"""Everything that the analyzer can say about one trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from callfold.analyzer.branch_patterns import branch_patterns
from callfold.analyzer.branches import Branch, find_branches
from callfold.analyzer.buffers import buffer_pattern, buffer_uses
from callfold.analyzer.callgraph import CallNode, call_graph
from callfold.analyzer.contention import contention_patterns
from callfold.analyzer.costs import PUBLISHED, Costs
from callfold.analyzer.edges import Origins
from callfold.analyzer.fold_patterns import fold_pattern
from callfold.analyzer.ocalls import ocall_patterns
from callfold.analyzer.paging import Paging, paging_statistics
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.repeats import repeat_patterns
from callfold.analyzer.short_calls import short_call_patterns
from callfold.analyzer.statistics import CallStatistics, call_statistics
from callfold.analyzer.survey import Survey, deep_recursion, survey
from callfold.analyzer.totals import Totals, count_totals
from callfold.analyzer.waits import Waits, find_waits
from callfold.progress import Progress, silently
from callfold.store import Stack, Trace
from callfold.store.heap import without_collection

EXAMINED = 50_000  # calls that can be looked at one by one in a few seconds


@dataclass(frozen=True)
class Analysis(Survey):
    totals: Totals
    calls: list[CallStatistics]
    graph: CallNode
    patterns: list[Pattern]  # of every kind, the costliest first
    branches: list[Branch]
    waits: list[Waits]
    paging: list[Paging]
    examined: int | None  # the ECalls in the excerpt, if there is one
    is_estimate: bool  # the excerpt does not give the exact counts of loops and sequences


def analyze(
    trace: Trace,
    costs: Costs = PUBLISHED,
    *,
    most: int | None = None,
    progress: Progress = silently,
) -> Analysis:
    """With `most`, about so many calls are looked at one by one. The statistics are of all."""
    most = most if most and len(trace.calls) > most else None
    with deep_recursion(), without_collection():
        return _analyze(survey(trace, costs, most=most, progress=progress), most, progress)


def _analyze(found: Survey, most: int | None, progress: Progress) -> Analysis:
    trace, costs, excerpt, places = found.trace, found.costs, found.excerpt, found.places
    table, origins = trace.table, Origins(trace)
    progress("finding branches")
    branches = [branch for shape in found.functions for branch in find_branches(shape)]
    close = (fold for fold in found.folds if fold.gap_ns <= 10 * costs.close_ns)
    patterns = [
        *(fold_pattern(fold, excerpt, origins, costs) for fold in close),
        *branch_patterns(branches, costs),
        *found.polls,
        *repeat_patterns(found.repeats, costs),
    ]
    progress("counting")
    buffers = list(buffer_uses(table, places, most))
    patterns += [
        *ocall_patterns(table, places, costs),
        *filter(None, (buffer_pattern(use, costs) for use in buffers)),
        *contention_patterns(table, places, costs),
    ]
    progress("counting", 0.5)
    return Analysis(
        **vars(found),
        totals=count_totals(table, costs, sum(use.cost_ns(costs) for use in buffers)),
        calls=call_statistics(trace),
        graph=call_graph(table),
        # A worker saves no transition, so it comes after whatever does.
        patterns=[*_ranked(patterns), *short_call_patterns(found.short_calls, costs)],
        branches=branches,
        waits=find_waits(trace, most),
        paging=paging_statistics(trace),
        examined=sum(map(len, excerpt.runs)) if most else None,
        is_estimate=not excerpt.is_exact,
    )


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
