"""What a thread did between two ECalls, as far as their stacks show it.

Two successive stacks part at one function. Its machine code says whether the second site can
follow the first directly, or only in a new round of a loop, or only in a new activation.
"""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

from callfold.analyzer.copies import as_in_source
from callfold.store import Frame, Stack

PAUSE_NS = 1_000_000


class Level(NamedTuple):
    """One step down a stack: into a callee, or into a loop."""

    frame: Frame
    site: int  # its index in the stack
    loop: int | None = None  # the loop's first instruction


class Steps(dict[tuple[Stack, Stack], tuple[int, bool]]):
    """For two stacks: how many levels stay open, and whether the last begins a new round."""

    def __init__(self, stacks: Collection[Stack]) -> None:
        self._source = as_in_source(stacks)
        splits = _splits(stacks)
        self.levels = {stack: _levels(self._source[stack], splits) for stack in stacks}

    def __missing__(self, pair: tuple[Stack, Stack]) -> tuple[int, bool]:
        a, b = pair
        self[pair] = _step(self._source[a], self._source[b], self.levels[a], self.levels[b])
        return self[pair]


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
