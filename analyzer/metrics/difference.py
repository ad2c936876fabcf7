"""Compares the analyses of two traces. It matches by name, since lines move between builds."""

from collections import Counter
from collections.abc import Mapping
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
    old, new = _keyed(before), _keyed(after)
    patterns = [PatternChange(old.get(key), new.get(key)) for key in old | new]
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


def _keyed(analysis: Analysis) -> dict[object, Pattern]:
    """Gives each pattern a key that holds no line number.

    Patterns that differ only in their lines are told apart by their order in the function.
    """
    keyed: dict[object, Pattern] = {}
    occurrences: Counter[object] = Counter()
    for pattern in sorted(analysis.patterns, key=lambda pattern: pattern.place):
        key = pattern.kind, pattern.place.function, frozenset(pattern.calls)
        occurrences[key] += 1
        keyed[key, occurrences[key]] = pattern
    return keyed
