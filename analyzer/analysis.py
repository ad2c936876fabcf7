"""Everything that the analyzer can say about one trace."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from callfold.analyzer.dataflow.branches import Branch, find_branches
from callfold.analyzer.dataflow.data_edges import ArgumentSources
from callfold.analyzer.metrics.callgraph import CallNode, call_graph
from callfold.analyzer.metrics.costs import PUBLISHED, Costs
from callfold.analyzer.metrics.paging import Paging, paging_statistics
from callfold.analyzer.metrics.requests import Request, find_requests
from callfold.analyzer.metrics.statistics import CallStatistics, call_statistics
from callfold.analyzer.metrics.totals import Totals, count_totals
from callfold.analyzer.metrics.waits import Waits, find_waits
from callfold.analyzer.patterns.branch_patterns import branch_patterns
from callfold.analyzer.patterns.buffers import buffer_pattern, buffer_uses
from callfold.analyzer.patterns.contention import contention_patterns
from callfold.analyzer.patterns.loops_and_sequences import fold_pattern
from callfold.analyzer.patterns.ocalls.ocall_patterns import ocall_patterns
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.patterns.repeats import repeat_patterns
from callfold.analyzer.patterns.short_calls import short_call_patterns
from callfold.analyzer.structure.ocall_structure import OCallStructure, ocall_structure
from callfold.analyzer.survey import Survey, deep_recursion, survey
from callfold.garbage_collector import without_collection
from callfold.progress import Progress, silently
from callfold.store import Stack, Trace

EXAMINED = 50_000  # So many calls can be examined one by one in a few seconds.
# An enclave's stacks branch at many levels, and each level examines the OCalls below it again.
_OCALL_COST = 5
_SEQUENCES = ("sequence", "ocall-sequence")


@dataclass(frozen=True)
class Analysis(Survey):
    totals: Totals
    calls: list[CallStatistics]
    graph: CallNode
    requests: list[Request]
    patterns: list[Pattern]  # the patterns of every kind, with the costliest first
    branches: list[Branch]
    ocalls: list[OCallStructure]  # kept apart from `folds`, from which the planner makes bundles
    waits: list[Waits]
    paging: list[Paging]
    examined: int | None  # the number of ECalls in the excerpt; None if every call was examined
    is_estimate: bool  # whether the excerpt gives only estimates for loops and sequences


def analyze(
    trace: Trace,
    costs: Costs = PUBLISHED,
    *,
    most: int | None = None,
    handlers: Collection[str] = (),
    progress: Progress = silently,
) -> Analysis:
    """Analyzes a trace.

    With `most`, only about so many calls are examined one by one. The statistics always cover
    every call. `handlers` names the request handlers, which are otherwise found from the stacks.
    """
    most = most if most and len(trace.calls) > most else None
    with deep_recursion(), without_collection():
        found = survey(trace, costs, most=most, progress=progress)
        return _analyze(found, most, handlers, progress)


def _analyze(
    found: Survey, most: int | None, handlers: Collection[str], progress: Progress
) -> Analysis:
    trace, costs, excerpt, places = found.trace, found.costs, found.excerpt, found.places
    table, sources = trace.table, ArgumentSources(trace)
    progress("finding branches")
    branches = [branch for shape in found.functions for branch in find_branches(shape)]
    # A loop whose rounds are all alike is still reported at ten times the back-to-back gap.
    close = (fold for fold in found.folds if fold.gap_ns <= 10 * costs.close_ns)
    patterns = [
        *(fold_pattern(fold, excerpt, sources, costs) for fold in close),
        *branch_patterns(branches, costs),
        *found.polls,
        *repeat_patterns(found.repeats, costs),
    ]
    progress("finding patterns of OCalls")
    ocalls = list(ocall_structure(table, costs, most and most // _OCALL_COST))
    patterns += ocall_patterns(trace, ocalls, places, costs, most)
    progress("counting")
    buffers = list(buffer_uses(table, places, most))
    patterns += [
        *filter(None, (buffer_pattern(use, costs) for use in buffers)),
        *contention_patterns(table, places, costs),
    ]
    progress("counting", 0.5)
    return Analysis(
        **vars(found),
        totals=count_totals(table, costs, sum(use.cost_ns(costs) for use in buffers)),
        calls=call_statistics(trace),
        graph=call_graph(table),
        requests=find_requests(table, handlers),
        # A worker makes transitions cheaper but removes none, so short calls are listed last.
        patterns=[*_ranked(patterns), *short_call_patterns(found.short_calls, costs)],
        branches=branches,
        ocalls=ocalls,
        waits=find_waits(trace, most),
        paging=paging_statistics(trace),
        examined=sum(map(len, excerpt.runs)) if most else None,
        is_estimate=not all(part.is_exact for part in (excerpt, *(o.excerpt for o in ocalls))),
    )


def _ranked(patterns: Sequence[Pattern]) -> list[Pattern]:
    """Sorts the patterns by their waste, and drops those that a more specific pattern covers.

    For example, a polling loop is also a loop and a repeat, but is reported only as polling.
    """
    polls = [p for p in patterns if p.kind == "polling"]
    polled = {name for poll in polls for name in poll.calls}
    branches = {
        (p.place, frozenset(p.calls)) for p in patterns if p.kind in ("branch", "ocall-branch")
    }

    def is_redundant(p: Pattern) -> bool:
        if p.kind in _SEQUENCES:
            own = (poll for poll in polls if poll.place.function == p.place.function)
            is_polled = any(set(p.calls) == set(poll.calls) for poll in own)
            return is_polled or (p.place, frozenset(p.calls)) in branches
        if p.kind == "loop":
            return any(poll.place == p.place and set(p.calls) <= set(poll.calls) for poll in polls)
        return p.kind == "repeat" and p.calls[0] in polled

    kept = sorted(
        (p for p in patterns if not is_redundant(p)), key=lambda p: (-p.wasted_ns, p.place)
    )
    # A sequence whose calls are all in costlier patterns adds little, and goes last.
    covered: set[Stack] = set()
    first: list[Pattern] = []
    last: list[Pattern] = []
    for pattern in kept:
        if pattern.kind in _SEQUENCES and pattern.place.function and pattern.stacks <= covered:
            last.append(pattern)
        else:
            first.append(pattern)
        covered |= pattern.stacks
    return first + last
