"""Rebuilds, from a thread's ECalls, the function calls and loop rounds that made them.

Two successive stacks part at one function. Its machine code says whether the second site can
follow the first directly, or only in a new round of a loop, or only in a new activation.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer.copies import as_in_source
from callfold.store import Call, Frame, Stack

PAUSE_NS = 1_000_000


class Level(NamedTuple):
    """One step down a stack: into a callee, or into a loop."""

    frame: Frame
    site: int  # its index in the stack
    loop: int | None = None  # the loop's first instruction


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


def build_forest(runs: Sequence[Sequence[Call]]) -> Forest:
    """A loop that never goes round twice, such as a retry, is left out."""
    source = as_in_source({call.stack for run in runs for call in run})
    splits = _splits(source)
    levels = {stack: _levels(source[stack], splits) for stack in source}
    pairs = {pair for run in runs for pair in pairwise([call.stack for call in run])}
    steps = {(a, b): _step(source[a], source[b], levels[a], levels[b]) for a, b in pairs}

    ends = {
        stack: max((n for n, level in enumerate(own, 1) if level.loop is not None), default=0)
        for stack, own in levels.items()
    }
    for pair, (kept, _) in steps.items():
        for stack in pair:
            ends[stack] = max(ends[stack], kept)
    heads = {stack: levels[stack][:end] for stack, end in ends.items()}
    tails = {s: tuple(level.frame for level in levels[s][end:]) for s, end in ends.items()}

    trees = [_build_tree(run, heads, steps) for run in runs]
    repeating = {node.frame for tree in trees for node in _nodes(tree) if len(node.rounds) > 1}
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
    """What each activation of a function did, unless it only passed on to one callee."""
    for node in _nodes(items):
        inside = node.rounds[0]
        first = inside[0]
        if not node.is_loop and (len(inside) > 1 or (isinstance(first, Node) and first.is_loop)):
            yield inside


def _nodes(items: Sequence[Item]) -> Iterator[Node]:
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


def _splits(stacks: Collection[Stack]) -> set[Frame]:
    """GCC may split a function in two. The first part then calls the rest from its heading."""
    inner = {pair for stack in stacks for pair in pairwise(stack.frames)}
    top: dict[str, int] = {}
    for frame, _ in inner:
        top[frame.function] = min(frame.line, top.get(frame.function, frame.line))
    again = {frame for frame, callee in inner if frame[:2] == callee[:2] and frame != callee}
    recursive = {callee for frame, callee in inner if frame[:2] == callee[:2]}
    return {frame for frame in again - recursive if frame.line == top[frame.function]}


def _levels(stack: Stack, splits: Collection[Frame]) -> list[Level]:
    levels = []
    for index, site in enumerate(stack.sites):
        for depth, frame in enumerate(site.frames):
            loops = (loop for loop in site.loops if loop.depth == depth)
            levels += [Level(frame._replace(line=loop.line), index, loop.head) for loop in loops]
            if frame not in splits:
                levels.append(Level(frame, index))
    return levels


def _step(before: Stack, after: Stack, old: list[Level], new: list[Level]) -> tuple[int, bool]:
    """How many levels stay open, and whether the last of them begins a new round."""
    pairs = list(zip(before.sites, after.sites, strict=False))
    fork = next((n for n, (left, right) in enumerate(pairs) if left is not right), len(pairs))
    shared = sum(level.site < fork for level in new)
    if fork < len(pairs):
        left, right = pairs[fork]
        if (left.module, left.entry) == (right.module, right.entry):
            # Two call instructions are two visits, even on one line: never share the last level.
            limit = min(sum(level.site <= fork for level in side) for side in (old, new)) - 1
            while shared < limit and old[shared] == new[shared]:
                shared += 1
            # One line may call two inlined functions, or one of them twice: those are two visits.
            if _parts_on_one_line(old, new, shared, fork):
                shared -= 1
            if right.address in left.reaches:
                return shared, False
    while shared and new[shared - 1].loop is None:
        shared -= 1
    return shared, shared > 0


def _parts_on_one_line(old: list[Level], new: list[Level], shared: int, fork: int) -> bool:
    if not 0 < shared < min(len(old), len(new)):
        return False
    last, left, right = new[shared - 1], old[shared], new[shared]
    inlined = last.site == fork and last.loop is None
    return inlined and (left == right or left.frame.function != right.frame.function)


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
