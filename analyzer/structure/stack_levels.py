"""Reads a stack as a list of levels: the calls and the loops that lead down to the ECall.

If `main` calls `get` in a loop, the stack's levels are the root, the loop in `main`, the call in
`main`, and the call in `get`'s proxy. This module also finds the levels that belong to a
function's recursion, so that a recursive walk can be read as one loop.
"""

from collections.abc import Collection, Mapping
from itertools import groupby, pairwise
from typing import NamedTuple

from callfold.store import Frame, Site, Stack
from callfold.store.trace.stacks import Owner

FunctionId = tuple[str, str]  # a source function's name and file


class Level(NamedTuple):
    """One step down a stack: into a callee, or into a loop."""

    frame: Frame
    site: int  # the index of the level's call site in `program_sites(stack)`
    loop: int | None = None  # the address of the loop's first instruction; None for a call
    owner: Owner = Owner.USER


ROOT = Level(Frame(""), -1)  # the call of a stack's outermost function


class Recursion(NamedTuple):
    """A stack's `levels[start:end]` are a function's calls of itself, and `loop` replaces them."""

    start: int
    end: int
    loop: Level


def function_of(frame: Frame) -> FunctionId:
    return frame.function, frame.file


def program_sites(stack: Stack) -> list[Site]:
    """Returns a stack's call sites without callfold's own.

    A program that runs under a plan then shows the same loops as the plain program.
    """
    return [site for site in stack.sites if set(site.owners) != {Owner.CALLFOLD}]


def stack_levels(stacks: Collection[Stack]) -> dict[Stack, list[Level]]:
    split_calls = _split_function_calls(stacks)
    return {stack: _levels(stack, split_calls) for stack in stacks}


def _split_function_calls(stacks: Collection[Stack]) -> set[Frame]:
    """Finds the frames that look like recursion only because GCC split a function in two.

    The first part of such a function calls the second from the line of the function's heading.
    """
    calls = {pair for stack in stacks for pair in pairwise(stack.frames)}
    first_line: dict[str, int] = {}
    for caller, _ in calls:
        first_line[caller.function] = min(caller.line, first_line.get(caller.function, caller.line))
    self_calls = [(a, b) for a, b in calls if function_of(a) == function_of(b)]
    outermost = {caller for caller, _ in self_calls} - {callee for _, callee in self_calls}
    return {frame for frame in outermost if frame.line == first_line[frame.function]}


def _levels(stack: Stack, split_calls: Collection[Frame]) -> list[Level]:
    levels = [ROOT]
    for index, site in enumerate(program_sites(stack)):
        for depth, (frame, owner) in enumerate(site.owned_frames()):
            if owner is Owner.CALLFOLD:
                continue
            for loop in site.loops:
                if loop.depth == depth:
                    levels.append(Level(frame._replace(line=loop.line), index, loop.head, owner))
            if frame not in split_calls:
                levels.append(Level(frame, index, None, owner))
    return levels


def find_recursions(levels: Mapping[Stack, list[Level]]) -> dict[Stack, Recursion]:
    """Finds the outermost recursion of each stack that passes through a recursive function.

    The loop that replaces a recursion is placed at the function's first call of another function.
    """
    recursing: set[Frame] = set()  # the recursive calls, and the loops around them
    first_calls: dict[FunctionId, Frame] = {}  # each function's first call of another function
    for own_levels in levels.values():
        loops: list[Frame] = []
        for level, below in pairwise(own_levels):
            frame, function = level.frame, function_of(level.frame)
            if level.loop is not None:
                loops.append(frame)
                continue
            if function == function_of(below.frame) and frame.line:
                recursing.update([*loops, frame])
            else:
                first_calls[function] = min(frame, first_calls.get(function, frame))
            loops = []
    recursive = set(map(function_of, recursing))
    loop_places = {function: first_calls[function] for function in recursive & first_calls.keys()}
    found = {stack: _recursion(own, loop_places, recursing) for stack, own in levels.items()}
    return {stack: recursion for stack, recursion in found.items() if recursion}


def _recursion(
    levels: list[Level], loop_places: Mapping[FunctionId, Frame], recursing: Collection[Frame]
) -> Recursion | None:
    for start, level in enumerate(levels):
        function = function_of(level.frame)
        if function in loop_places:
            _, in_function = next(groupby(levels[start:], lambda each: function_of(each.frame)))
            *inside, _ = in_function  # The last level is the call that leaves the function.
            ends = (n for n, each in enumerate(inside, start + 1) if each.frame in recursing)
            loop = Level(loop_places[function], level.site, loop=0)
            return Recursion(start, max(ends, default=start), loop)
    return None
