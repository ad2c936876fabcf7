"""What a thread did between two ECalls, as far as their stacks show it.

Two successive stacks part at one function. Its machine code says whether the second site can
follow the first directly, or only in a new round of a loop, or only in a new activation.
"""

from collections.abc import Collection

from callfold.analyzer.levels import Level, find_detours, stack_levels
from callfold.store import Frame, Stack

PAUSE_NS = 1_000_000


class Steps(dict[tuple[Stack, Stack], tuple[int, bool]]):
    """For two stacks: how many levels stay open, and whether the last begins a new round."""

    def __init__(self, stacks: Collection[Stack]) -> None:
        self._whole = stack_levels(stacks)
        self._detours = find_detours(self._whole)
        self.levels = dict(self._whole)
        for stack, (start, end, instead) in self._detours.items():
            self.levels[stack] = [*self._whole[stack][:start], *instead, *self._whole[stack][end:]]
        # The copies that a compiler made of one call have one number.
        numbers: dict[tuple[Frame, ...], int] = {}
        self.places = {s: numbers.setdefault(tuple(s.frames), len(numbers)) for s in stacks}

    def __missing__(self, pair: tuple[Stack, Stack]) -> tuple[int, bool]:
        a, b = pair
        self[pair] = self._without_detours(a, b, *_step(a, b, self._whole[a], self._whole[b]))
        return self[pair]

    def _without_detours(self, a: Stack, b: Stack, kept: int, again: bool) -> tuple[int, bool]:
        old, new = self._detours.get(a), self._detours.get(b)
        if not (old and new and old.start == new.start):
            most = min((detour.start for detour in (old, new) if detour), default=kept)
            return (kept, again) if kept <= most else (most, False)
        if kept < new.start + len(new.instead) - 1:
            return kept, again
        if old.end == new.end <= kept - again:
            return kept - new.end + new.start + len(new.instead), again
        return new.start + 1, True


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
