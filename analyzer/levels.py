"""A stack as the calls and loops that lead down it, and the loops that its user never wrote."""

from collections.abc import Collection, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from callfold.store import Frame, Stack

_SYSTEM_HEADERS = "/usr/include/"


class Level(NamedTuple):
    """One step down a stack: into a callee, or into a loop."""

    frame: Frame
    site: int  # its index in the stack
    loop: int | None = None  # the loop's first instruction


class Detour(NamedTuple):
    """Levels that read better as one loop: a function's recursion, or a library's algorithm."""

    start: int
    end: int
    instead: list[Level]  # the loop, and then the call of the library, if there is one


def stack_levels(stacks: Collection[Stack]) -> dict[Stack, list[Level]]:
    splits = _splits(stacks)
    return {stack: _levels(stack, splits) for stack in stacks}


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


def find_detours(levels: Mapping[Stack, list[Level]]) -> dict[Stack, Detour]:
    """The outermost one of each stack that has any."""
    walking: set[Frame] = set()  # the recursive calls, and the loops around them
    onward: dict[tuple[str, str], Frame] = {}  # a function's first call of another
    for own in levels.values():
        loops: list[Frame] = []
        for level, below in pairwise(own):
            frame = level.frame
            if level.loop is not None:
                loops.append(frame)
                continue
            if frame[:2] == below.frame[:2] and frame.line:
                walking.update([*loops, frame])
            else:
                onward[frame[:2]] = min(frame, onward.get(frame[:2], frame))
            loops = []
    walks = {frame[:2]: onward[frame[:2]] for frame in walking if frame[:2] in onward}
    found = {stack: _detour(own, walks, walking) for stack, own in levels.items()}
    return {stack: detour for stack, detour in found.items() if detour}


def _detour(
    levels: list[Level], walks: Mapping[tuple[str, str], Frame], walking: Collection[Frame]
) -> Detour | None:
    own = None  # the last call in the user's source
    for at, level in enumerate(levels):
        function = level.frame[:2]
        if level.frame.file.startswith(_SYSTEM_HEADERS):
            if level.loop is not None and own is not None:
                return Detour(own, at + 1, [levels[own]._replace(loop=level.loop), levels[own]])
        elif at and function in walks:
            _, run = next(groupby(levels[at:], lambda one: one.frame[:2]))
            *inside, _ = run
            ends = (n for n, one in enumerate(inside, at + 1) if one.frame in walking)
            return Detour(at, max(ends, default=at), [Level(walks[function], level.site, 0)])
        else:
            own = at
    return None
