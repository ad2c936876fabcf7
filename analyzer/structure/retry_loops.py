"""Keeps a loop that only retries a call from taking the rounds of the loops around it.

Code often wraps an OCall in `do ... while (errno == EINTR)`. If a caller's loop then makes that
call twice in a row, the stacks cannot say which loop went round, and the innermost is assumed. A
retry gives itself away by having just one round nearly every time.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise

from callfold.analyzer.structure.stack_levels import Level
from callfold.analyzer.structure.stack_steps import Steps
from callfold.store import Call, Frame, Stack

_MAX_NESTED_RETRIES = 4
_MAX_REPEATING = 0.25  # the share of a retry's executions that may have a second round

_Successions = Mapping[tuple[Stack | None, Stack], int]  # None comes before a run's first call


def steps_without_retries(runs: Sequence[Sequence[Call]], steps: Steps) -> Steps:
    successions: Counter[tuple[Stack | None, Stack]] = Counter()
    for run in runs:
        successions[None, run[0].stack] += run[0].weight
        for before, after in pairwise(run):
            successions[before.stack, after.stack] += after.weight
    ignored: set[Frame] = set()
    # The rounds that one retry loses may go to another around it.
    for _ in range(_MAX_NESTED_RETRIES):
        if not (retries := _retries(successions, steps) - ignored):
            break
        ignored |= retries
        steps = Steps(list(steps.levels), ignored)
    return steps


def _retries(successions: _Successions, steps: Steps) -> set[Frame]:
    # A loop is counted apart for each way to it, which is the levels down to its own.
    executions, further_rounds = Counter[tuple[Level, ...]](), Counter[tuple[Level, ...]]()
    for (before, after), times in successions.items():
        kept, new_round = steps[before, after] if before else (0, False)
        levels = tuple(steps.levels[after])
        if new_round:
            further_rounds[levels[:kept]] += times
        for depth in range(kept, len(levels)):
            if levels[depth].loop is not None:
                executions[levels[: depth + 1]] += times
    total, repeating = Counter[Frame](), Counter[Frame]()
    for way, times in executions.items():
        *outer, loop = way
        total[loop.frame] += times
        # The rounds may be those of a loop further out, so their number says nothing of this one.
        is_doubtful = any(level.loop is not None for level in outer)
        further = further_rounds[way]
        repeating[loop.frame] += min(further, times) if is_doubtful else further
    return {loop for loop, n in repeating.items() if 0 < n < _MAX_REPEATING * total[loop]}
