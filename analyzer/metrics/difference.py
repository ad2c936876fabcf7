"""Compares the analyses of two traces. It matches by name, since lines move between builds."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from callfold.analyzer.analysis import Analysis
from callfold.analyzer.metrics.callgraph import transitions_by_name
from callfold.analyzer.patterns.pattern import Pattern


class CountChange(NamedTuple):
    name: str
    before: int
    after: int


class PatternChange(NamedTuple):
    before: Pattern | None
    after: Pattern | None

    @property
    def transitions(self) -> tuple[int, int]:
        before, after = (pattern.transitions if pattern else 0 for pattern in self)
        return before, after


@dataclass(frozen=True)
class Difference:
    """What changed between two traces. Each list has its greatest change first."""

    calls: list[CountChange]  # the count of each ECall and OCall
    functions: list[CountChange]  # the transitions under each source function
    patterns: list[PatternChange]


def compare(before: Analysis, after: Analysis) -> Difference:
    calls = [_call_counts(analysis) for analysis in (before, after)]
    names = calls[0].keys() | calls[1].keys()
    functions = [
        {name: n for name, n in transitions_by_name(analysis.graph).items() if name not in names}
        for analysis in (before, after)
    ]
    patterns = _matched(before.patterns, after.patterns)
    changed = [change for change in patterns if len(set(change.transitions)) > 1]
    return Difference(
        _changes(*calls),
        _changes(*functions),
        sorted(changed, key=lambda change: -abs(change.transitions[1] - change.transitions[0])),
    )


def _call_counts(analysis: Analysis) -> Counter[str]:
    counts: Counter[str] = Counter()
    for row in analysis.calls:
        counts[row.name] += row.count
    return counts


def _changes(before: Mapping[str, int], after: Mapping[str, int]) -> list[CountChange]:
    every = (
        CountChange(name, before.get(name, 0), after.get(name, 0)) for name in {*before, *after}
    )
    changed = (change for change in every if change.before != change.after)
    return sorted(changed, key=lambda change: (-abs(change.after - change.before), change.name))


def _matched(before: Sequence[Pattern], after: Sequence[Pattern]) -> list[PatternChange]:
    """Pairs the patterns of one kind in one function, in the order of their lines.

    Folding changes a pattern's calls, and a patch moves its line. So the surest signs of being the
    same pattern are tried first, and weaker ones on those that are left.
    """
    old, new = (sorted(side, key=lambda pattern: pattern.place) for side in (before, after))
    pairs = []
    for is_same in (_has_same_calls, _has_same_line, _shares_a_call):
        for pattern in list(old):
            alike = (p for p in new if _kind_and_function(p) == _kind_and_function(pattern))
            if match := next((p for p in alike if is_same(pattern, p)), None):
                pairs.append(PatternChange(pattern, match))
                old.remove(pattern)
                new.remove(match)
    return [*pairs, *(PatternChange(p, None) for p in old), *(PatternChange(None, p) for p in new)]


def _kind_and_function(pattern: Pattern) -> tuple[str, str]:
    return pattern.kind, pattern.place.function


def _has_same_calls(before: Pattern, after: Pattern) -> bool:
    return set(before.calls) == set(after.calls)


def _has_same_line(before: Pattern, after: Pattern) -> bool:
    return before.place.line == after.place.line != 0


def _shares_a_call(before: Pattern, after: Pattern) -> bool:
    return not set(before.calls).isdisjoint(after.calls)
