"""Works out what a thread did between two ECalls, as far as their stacks show it.

Two successive stacks are the same down to one function, where they fork. That function's machine
code says whether the second call site can follow the first directly. If it cannot, the thread
began a new round of the innermost loop that both stacks share. If they share no loop, it began a
new activation of the outermost function.

In `for (...) { get(); put(); }`, the step from `get` to `put` stays in the round, and the step
from `put` to `get` begins a new round.
"""

from collections.abc import Collection

from callfold.analyzer.structure.library_frames import Step, user_levels, user_step
from callfold.analyzer.structure.stack_levels import (
    Level,
    find_recursions,
    program_sites,
    stack_levels,
)
from callfold.store import Frame, Stack

PAUSE_NS = 1_000_000  # A longer gap between two calls is a pause, and may end an activation.


class Steps(dict[tuple[Stack, Stack], Step]):
    """`steps[before, after]` is the step between two stacks, worked out on first use.

    A step counts the levels in `levels`. Those are the user's own, with recursion read as a loop.
    The loops at the places in `ignored` are read as if they were not there.
    """

    def __init__(self, stacks: Collection[Stack], ignored: Collection[Frame] = ()) -> None:
        self._all_levels = {
            stack: [level for level in own if level.loop is None or level.frame not in ignored]
            for stack, own in stack_levels(stacks).items()
        }
        self._user_levels = user_levels(self._all_levels)
        self.levels = {stack: own.levels for stack, own in self._user_levels.items()}
        self._recursions = find_recursions(self.levels)
        for stack, (start, end, loop) in self._recursions.items():
            self.levels[stack] = [*self.levels[stack][:start], loop, *self.levels[stack][end:]]
        # A compiler may copy one call of the source. The stacks of the copies get the same id.
        ids: dict[tuple[Frame, ...], int] = {}
        self.place_ids = {s: ids.setdefault(tuple(s.user_frames), len(ids)) for s in stacks}

    def __missing__(self, pair: tuple[Stack, Stack]) -> Step:
        before, after = pair
        step = _step(before, after, self._all_levels[before], self._all_levels[after])
        step = user_step(step, self._user_levels[before], self._user_levels[after])
        self[pair] = self._with_recursion_as_loop(before, after, step)
        return self[pair]

    def _with_recursion_as_loop(self, before: Stack, after: Stack, step: Step) -> Step:
        """Translates a step into the levels in which one loop has replaced each recursion."""
        old, new = self._recursions.get(before), self._recursions.get(after)
        if not (old and new and old.start == new.start):
            # The stacks share no recursion, so no level at or below a recursion can be kept.
            limit = min((each.start for each in (old, new) if each), default=step.kept)
            return step if step.kept <= limit else Step(limit, False)
        if step.kept < new.start:
            return step
        unchanged = step.kept - 1 if step.new_round else step.kept
        if old.end == new.end <= unchanged:
            # The step lies wholly below the recursion, whose levels shrink to one.
            return Step(step.kept - (new.end - new.start) + 1, step.new_round)
        # The recursion is shown as a loop, so any step within it starts a new round.
        return Step(new.start + 1, True)


def _step(before: Stack, after: Stack, old: list[Level], new: list[Level]) -> Step:
    """Returns the step between two stacks, among all their levels, `old` and `new`."""
    pairs = list(zip(program_sites(before), program_sites(after), strict=False))
    fork = next((n for n, (left, right) in enumerate(pairs) if left is not right), len(pairs))
    shared = sum(level.site < fork for level in new)
    if fork < len(pairs):
        left, right = pairs[fork]
        if (left.module, left.entry) == (right.module, right.entry):
            # Both sites lie in one machine function, and may share loops and inlined frames. Two
            # call instructions are two calls, even on one line, so the last level is never shared.
            limit = min(sum(level.site <= fork for level in side) for side in (old, new)) - 1
            while shared < limit and old[shared] == new[shared]:
                shared += 1
            if _are_two_inlined_calls(old, new, shared, fork):
                shared -= 1
            if right.address in left.reaches:
                return Step(shared, False)
    while shared and new[shared - 1].loop is None:
        shared -= 1
    return Step(shared, shared > 0)


def _are_two_inlined_calls(old: list[Level], new: list[Level], shared: int, fork: int) -> bool:
    """Returns whether the last shared level is really two calls on one line.

    A line may call two inlined functions, or one inlined function twice. Both calls then have the
    same frame.
    """
    if not 0 < shared < min(len(old), len(new)):
        return False
    last, left, right = new[shared - 1], old[shared], new[shared]
    is_inlined = last.site == fork and last.loop is None
    return is_inlined and (left == right or left.frame.function != right.frame.function)
