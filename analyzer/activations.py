"""Rebuilds, from a thread's ECalls, the function calls and loop rounds that made them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer.levels import Level
from callfold.analyzer.steps import PAUSE_NS, Steps
from callfold.store import Call, Frame, Stack


@dataclass(slots=True)
class Node:
    """One execution of a loop, with its rounds; or of a call site, with one: the callee's run."""

    frame: Frame
    is_loop: bool
    rounds: list[list["Node | Call"]]
    mark: str = ""  # tells apart loops that have no place in the source


Item = Node | Call


class Forest(NamedTuple):
    trees: list[list[Item]]  # one for each run
    # A stack's last frames, which hold just the one call each time, get no nodes.
    tails: Mapping[Stack, tuple[Frame, ...]]


def build_forest(runs: Sequence[Sequence[Call]], steps: Steps) -> Forest:
    """A loop that never goes round twice, such as a retry, is left out."""
    levels = steps.levels
    pairs = {pair for run in runs for pair in pairwise([call.stack for call in run])}
    ends = {
        stack: max((n for n, level in enumerate(own, 1) if level.loop is not None), default=0)
        for stack, own in levels.items()
    }
    for pair in pairs:
        for stack in pair:
            ends[stack] = max(ends[stack], steps[pair][0])
    heads = {stack: levels[stack][:end] for stack, end in ends.items()}
    tails = {s: tuple(level.frame for level in levels[s][end:]) for s, end in ends.items()}

    trees = [_build_tree(run, heads, steps) for run in runs]
    repeating = {node.frame for tree in trees for node in nodes(tree) if len(node.rounds) > 1}
    return Forest([_without_idle_loops(tree, repeating) for tree in trees], tails)


def _build_tree(
    calls: Sequence[Call],
    levels: Mapping[Stack, list[Level]],
    steps: Mapping[tuple[Stack, Stack], tuple[int, bool]],
) -> list[Item]:
    roots: list[Item] = []
    path: list[Node] = []
    previous = None
    for call in calls:
        kept, again = steps[previous, call.stack] if previous else (0, False)
        del path[kept:]
        if again:
            path[-1].rounds.append([])
        for level in levels[call.stack][kept:]:
            node = Node(level.frame, level.loop is not None, [[]])
            (path[-1].rounds[-1] if path else roots).append(node)
            path.append(node)
        (path[-1].rounds[-1] if path else roots).append(call)
        previous = call.stack
    for root in roots:
        _split(root, _Place.INSIDE)
    return roots


def activations(items: Sequence[Item]) -> Iterator[list[Item]]:
    """What each activation of a function did."""
    return (node.rounds[0] for node in nodes(items) if not node.is_loop)


def nodes(items: Sequence[Item]) -> Iterator[Node]:
    pending = [item for item in reversed(items) if isinstance(item, Node)]
    while pending:
        node = pending.pop()
        yield node
        for inside in reversed(node.rounds):
            for item in reversed(inside):
                if isinstance(item, Node):
                    pending.append(item)


def _without_idle_loops(items: list[Item], repeating: set[Frame]) -> list[Item]:
    kept: list[Item] = []
    for item in items:
        if isinstance(item, Node):
            item.rounds = [_without_idle_loops(inside, repeating) for inside in item.rounds]
            if item.is_loop and item.frame not in repeating:
                kept += item.rounds[0]
                continue
        kept.append(item)
    return kept


class _Place(IntEnum):
    """Where an item stands in the round of the loop around it."""

    INSIDE = 0
    LAST = 1
    ALONE = 2


def _split(item: Item, place: _Place) -> list[Item]:
    """Part a loop's runs that came with no other call in between, and so look like one."""
    if isinstance(item, Call):
        return [item]
    rounds: list[list[Item]] = []
    for inside in item.rounds:
        for inner in inside[:-1]:
            if isinstance(inner, Node):
                _split(inner, _Place.INSIDE)
        if isinstance(inside[-1], Call):
            rounds.append(inside)
            continue
        *earlier, last = inside
        own = _Place.LAST if earlier else _Place.ALONE
        first, *others = _split(last, own if item.is_loop else min(own, place))
        rounds += [[*earlier, first], *([other] for other in others)]
    item.rounds = rounds
    if len(rounds) == 1 or place == _Place.INSIDE:
        return [item]
    parts = [Node(item.frame, item.is_loop, [rounds[0]])]
    for items in rounds[1:]:
        if not item.is_loop or _starts_anew(parts[-1], edge(items[0], 0), place):
            parts.append(Node(item.frame, item.is_loop, []))
        parts[-1].rounds.append(items)
    return list(parts)


def _starts_anew(loop: Node, call: Call, place: _Place) -> bool:
    """A pause may be just the scheduler's, so a loop that other calls led up to ends at one only
    if its arguments start over as well."""
    if call.gap_after(edge(loop, -1)) <= PAUSE_NS:
        return False
    latest = edge(loop.rounds[-1][0], 0)
    return place == _Place.ALONE or edge(loop, 0).inputs() == call.inputs() != latest.inputs()


def edge(item: Item, end: int) -> Call:
    """Its first call (0), or its last (-1)."""
    while isinstance(item, Node):
        item = item.rounds[end][end]
    return item
