"""Ranks the patterns by what each adds to those before it, and works out what they all leave.

Patterns overlap: a getter in a loop may also be a repeat. So the transitions are counted by *call
site*, which is a stack and a call. A pattern removes a share of its sites' transitions, and gets
credit only for what exceeds the share that a better pattern has removed there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.metrics.totals import transition_rows
from callfold.analyzer.patterns.pattern import Pattern
from callfold.arrays import Ints, counted, paired
from callfold.store import Function, Stack
from callfold.store.trace.call_table import CallTable


@dataclass(frozen=True)
class Priority:
    """A pattern, with the most that it would add to the saving of the others."""

    number: int  # its place in the list of patterns, from 1
    pattern: Pattern
    transitions: int
    predicted_ns: float


@dataclass(frozen=True)
class Leftover:
    """The transitions that remain at the sites of one kind of pattern, or in no pattern."""

    kind: str  # empty for the calls in no pattern
    transitions: int
    calls: list[str]  # the most frequent first


class Priorities(NamedTuple):
    """The transitions of the two lists add up to those of the trace."""

    ranked: list[Priority]
    leftovers: list[Leftover]


class _Sites(NamedTuple):
    places: list[tuple[Stack, Function]]
    transitions: Ints


def priorities(table: CallTable, patterns: Sequence[Pattern], costs: Costs) -> Priorities:
    pairs, labels = paired(table.stack, table.function, len(table.functions))
    sites = _Sites(
        [(table.stacks[stack], table.functions[function]) for stack, function in pairs],
        counted(labels, len(pairs), transition_rows(table).view(np.int8)),
    )
    prices = np.array([costs.crossing_ns(function.kind) for _, function in sites.places])
    covered = [sites_of(pattern, sites.places) for pattern in patterns]
    # This is what each pattern alone would leave at each of its sites.
    alone = {
        index: _left_by(pattern.removable, sites.transitions[covered[index]])
        for index, pattern in enumerate(patterns)
        if pattern.removable
    }
    left, kinds = sites.transitions.copy(), np.full(len(pairs), "", object)
    ranked = []

    def gain(index: int) -> Ints:
        more: Ints = np.maximum(left[covered[index]] - alone[index], 0)
        return more

    while alone := {index: own for index, own in alone.items() if gain(index).any()}:
        best = max(alone, key=lambda index: gain(index) @ prices[covered[index]])
        own, removed = covered[best], gain(best)
        left[own] -= removed
        kinds[own[removed > 0]] = patterns[best].kind
        ranked.append(
            Priority(best + 1, patterns[best], int(removed.sum()), float(removed @ prices[own]))
        )
    # These patterns remove no transition. They make cheaper those that the others leave.
    for index, (pattern, own) in enumerate(zip(patterns, covered, strict=True)):
        if pattern.makes_cheaper and (whole := sites.transitions[own].sum()):
            share = left[own].sum() / whole if pattern.kind == "short-call" else 1
            ranked.append(Priority(index + 1, pattern, 0, float(pattern.wasted_ns * share)))
    ranked = sorted((one for one in ranked if one.predicted_ns), key=lambda one: -one.predicted_ns)
    return Priorities(ranked, _leftovers(sites, left, kinds))


def sites_of(pattern: Pattern, places: Sequence[tuple[Stack, Function]]) -> Ints:
    """Returns the indexes of the places at which the pattern's calls are made."""
    names, placed = set(pattern.calls), {stack for stack in pattern.stacks if stack.sites}
    named = [n for n, (_, function) in enumerate(places) if function.name in names]
    # A pattern of OCalls may name their ECall too, which it does not remove.
    ocalls = [n for n in named if places[n][1].kind == "ocall"]
    if ocalls and placed:
        found = [n for n in ocalls if places[n][0].in_enclave in placed]
    elif placed:
        found = [
            n
            for n, (stack, function) in enumerate(places)
            if stack in placed and function.kind == "ecall"
        ]
    else:
        found = ocalls or named
    return np.array(found, np.intp)


def _left_by(removable: int, transitions: Ints) -> Ints:
    """Spreads a saving over call sites in proportion, and returns what is left at each."""
    whole = int(transitions.sum())
    kept = 1 - min(removable / whole, 1) if whole else 0
    left: Ints = np.diff(np.rint(np.cumsum(transitions) * kept).astype(np.int64), prepend=0)
    return left


def _leftovers(sites: _Sites, left: Ints, kinds: NDArray[np.object_]) -> list[Leftover]:
    by_kind: dict[str, dict[str, int]] = {}
    for (_, function), count, kind in zip(sites.places, left.tolist(), kinds, strict=True):
        if count:
            calls = by_kind.setdefault(kind, {})
            calls[function.name] = calls.get(function.name, 0) + count
    leftovers = (
        Leftover(kind, sum(calls.values()), sorted(calls, key=calls.__getitem__, reverse=True))
        for kind, calls in by_kind.items()
    )
    return sorted(leftovers, key=lambda leftover: -leftover.transitions)
