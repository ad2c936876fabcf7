"""Reduces a stack's levels to the user's own, so that no pattern is placed in a library.

A library that calls back again and again, as std::for_each and qsort do, reads as a loop at the
line that calls the library. A library that only passes a call on, as cgo does, drops out.

The step between two stacks is first worked out among all their levels, since the machine code
describes those. So each reduced stack comes with a table that translates such a step.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from callfold.analyzer.structure.stack_levels import ROOT, FunctionId, Level, function_of
from callfold.store import Frame, Stack
from callfold.store.trace.stacks import Owner


class Step(NamedTuple):
    """How a thread got from one ECall's stack to the next ECall's."""

    kept: int  # the number of outer levels that the thread did not leave
    new_round: bool  # whether the innermost kept level is a loop that began a new round


class UserLevels(NamedTuple):
    """A stack's levels without those of libraries."""

    levels: list[Level]
    # For a step that keeps k of all the stack's levels, entry k gives `kept` and `new_round` among
    # the user's levels. A `new_round` of None means that the step's own value applies.
    translations: list[tuple[int, bool | None]]


class _Segment(NamedTuple):
    """A level of the user's, or the root, and the library's levels directly below it."""

    user: Level
    library: list[Level]


def user_levels(levels: Mapping[Stack, list[Level]]) -> dict[Stack, UserLevels]:
    segments = {stack: list(_segments(all_levels)) for stack, all_levels in levels.items()}
    iterating = _iterating_calls([segment for own in segments.values() for segment in own[1:]])
    callbacks = _outermost_callbacks(list(segments.values()))
    return {stack: _reduced(own, iterating, callbacks) for stack, own in segments.items()}


def user_step(step: Step, old: UserLevels, new: UserLevels) -> Step:
    """Translates a step among all the levels of two stacks into a step among the user's levels."""
    old_kept, old_new_round = old.translations[step.kept]
    kept, new_round = new.translations[step.kept]
    if (old_kept, old_new_round) == (kept, new_round) and old.levels[:kept] == new.levels[:kept]:
        return Step(kept, step.new_round if new_round is None else new_round)
    # The two stacks translate the step differently, so only their common levels are kept.
    shared = 0
    while shared < min(old_kept, kept) and old.levels[shared] == new.levels[shared]:
        shared += 1
    # The root is one function's activation, which two different callbacks cannot share.
    return Step(shared if shared > 1 else 0, False)


def _segments(levels: Sequence[Level]) -> Iterator[_Segment]:
    """Cuts a stack before each level of the user's.

    An interpreter's frames hide the script's loops. So every level down to the interpreter's last
    frame counts as a library's, and joins the root's segment.
    """
    interpreter = (n for n, level in enumerate(levels) if level.owner is Owner.INTERPRETER)
    last_hidden = max(interpreter, default=0)
    segment = _Segment(ROOT, list(levels[1 : last_hidden + 1]))
    for level in levels[last_hidden + 1 :]:
        if level.owner is Owner.USER:
            yield segment
            segment = _Segment(level, [])
        else:
            segment.library.append(level)
    yield segment


def _has_loop(levels: Sequence[Level]) -> bool:
    return any(level.loop is not None for level in levels)


def _iterating_calls(segments: Sequence[_Segment]) -> set[Frame]:
    """Finds the user's calls of a library that calls back repeatedly.

    Such a library calls back from a loop, or from two lines of one function.
    """
    paths: dict[Frame, set[tuple[Frame, ...]]] = defaultdict(set)
    for user, library in segments:
        paths[user.frame].add(tuple(level.frame for level in library))
    looping = {user.frame for user, library in segments if _has_loop(library)}
    return looping | {call for call, seen in paths.items() if _fork_in_one_function(sorted(seen))}


def _fork_in_one_function(paths: Sequence[tuple[Frame, ...]]) -> bool:
    """Returns whether two of the sorted paths first differ at two lines of the same function."""
    for left, right in pairwise(paths):
        fork = next(((a, b) for a, b in zip(left, right, strict=False) if a != b), None)
        if fork and function_of(fork[0]) == function_of(fork[1]):
            return True
    return False


def _starts_in_a_loop(segments: Sequence[_Segment]) -> bool:
    """Returns whether a library's loop calls the user's outermost function.

    It does not count if that function is the ECall's proxy, or if the loop is an interpreter's.
    """
    library = segments[0].library
    is_interpreted = any(level.owner is Owner.INTERPRETER for level in library)
    return _has_loop(library) and not is_interpreted and len(segments) > 2


def _outermost_callbacks(stacks: Sequence[Sequence[_Segment]]) -> dict[FunctionId, Frame]:
    """Finds the callbacks of a library's loop that has no frame of the user's above it.

    A thread pool has such a loop. It is placed at the callback's first call, which is the frame
    that this returns for each callback. A callback with a loop of its own is left out.
    """
    called = [segments[1].user for segments in stacks if _starts_in_a_loop(segments)]
    called.sort(key=lambda level: level.frame)
    places = {}
    for function, group in groupby(called, lambda level: function_of(level.frame)):
        levels = list(group)
        if not _has_loop(levels):
            places[function] = levels[0].frame
    return places


def _reduced(
    segments: Sequence[_Segment], iterating: set[Frame], callbacks: Mapping[FunctionId, Frame]
) -> UserLevels:
    root, *below_root = segments
    levels = [ROOT]
    translations: list[tuple[int, bool | None]] = [(0, False)]
    if _starts_in_a_loop(segments) and function_of(below_root[0].user.frame) in callbacks:
        place = callbacks[function_of(below_root[0].user.frame)]
        levels.append(Level(place, ROOT.site, loop=0))
        translations += [(len(levels), True)] * len(root.library)
    else:
        translations += [(0, False)] * len(root.library)
    translations.append((len(levels), False))

    for user, library in below_root:
        iterates = bool(library) and user.frame in iterating
        if iterates:
            levels.append(user._replace(loop=0))
        # A step that keeps only some of the library's levels means that the library calls back
        # anew. If the library iterates, that is a new round of the loop that was just added.
        translations += [(len(levels), iterates)] * len(library)
        levels.append(user)
        translations.append((len(levels), None))
    return UserLevels(levels, translations)
