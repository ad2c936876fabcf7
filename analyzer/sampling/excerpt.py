"""Shortens a long trace for the analyses that need an object for each call.

Rounds of a loop that make the same calls from the same places are alike. A few of each kind are
kept, and their calls get weights, so that every count still comes out as in the whole trace. For
example, ten rounds of weight 100 may stand for 1,000 rounds.

This module orders the ECalls or the OCalls into runs, marks the boundary before each call, and
builds the kept calls. thinning.py chooses which calls to keep.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from callfold.analyzer.sampling.thinning import (
    NEW_RUN,
    NEXT_ITEM,
    NEXT_ROOT,
    NEXT_ROUND,
    NO_BOUNDARY,
    PAUSE,
    ROOT_PAUSE,
    Thinner,
    boundary,
)
from callfold.analyzer.structure.stack_steps import PAUSE_NS, Steps
from callfold.arrays import (
    Ints,
    Mask,
    counted,
    labelled,
    looked_up,
    paired,
    rows_of,
    starts_of_runs,
)
from callfold.store import Call, Stack
from callfold.store.trace.call_table import NONE, CallTable

_CHUNK = 1 << 18


@dataclass(frozen=True)
class Excerpt:
    # A run is a series of calls that follow one another: the outermost calls of one thread, or the
    # calls nested in one other call.
    runs: list[list[Call]]
    steps: Steps
    is_exact: bool = True  # False if some rounds stand for others that are not quite alike.
    # For each place (see `_place_key`), the true number of calls divided by the sum of the kept
    # calls' weights. Only an inexact excerpt uses these factors.
    corrections: Mapping[object, float] = field(default_factory=dict)

    @cached_property
    def previous(self) -> dict[Call, Call]:
        """Maps each call to the call before it in its run."""
        return {call: before for run in self.runs for before, call in pairwise(run)}

    def count(self, calls: Iterable[Call]) -> int:
        """Returns how many calls of the whole trace these calls stand for.

        Even in an inexact excerpt, the count is right if it covers every kept call of its places.
        """
        if self.is_exact:
            return sum(call.weight for call in calls)
        return round(sum(call.weight * self.corrections[_place_key(call)] for call in calls))


def _place_key(call: Call) -> object:
    return call.stack if call.stack.sites else call.function


def own_ecalls(table: CallTable) -> Ints:
    """Returns the rows of the program's own ECalls: those with a stack, if there are any."""
    own = table.where(lambda f: f.kind == "ecall" and not f.serves_switchless)
    with_stack = own & has_stack(table)
    return rows_of(with_stack if with_stack.any() else own)


def has_stack(table: CallTable) -> Mask:
    return looked_up(np.array([bool(stack.sites) for stack in table.stacks], bool), table.stack)


def take_excerpt(table: CallTable, rows: Ints, most: int | None) -> Excerpt:
    """Returns an excerpt of about `most` of the calls in `rows`, which are of one kind.

    It has them all if they fit, or if `most` is None.
    """
    rows, begins_run = _in_runs(table, rows)
    stacks = looked_up(table.stack, rows)
    steps = Steps([table.stacks[n] for n in np.flatnonzero(counted(stacks, len(table.stacks)))])
    if most is None or len(rows) <= most:
        return Excerpt(_cut(table.at(rows), np.flatnonzero(begins_run)), steps)

    has_stacks = any(stack.sites for stack in steps.levels)
    places = stacks if has_stacks else looked_up(table.function, rows)
    boundaries = find_boundaries(table, rows, places, steps if has_stacks else None)
    boundaries[begins_run] = NEW_RUN
    thinner = Thinner(places, boundaries)
    thinner.thin(0, len(rows), most // 2, 1)

    kept = np.concatenate([np.arange(start, end) for start, end, _ in thinner.kept])
    weights = [weight for start, end, weight in thinner.kept for _ in range(end - start)]
    gaps = table.gaps(rows[kept - 1], rows[kept]).tolist()
    calls = table.at(rows[kept])
    for at, (call, weight, gap) in enumerate(zip(calls, weights, gaps, strict=True)):
        # The time of the calls that were left out is added to the tracer's delay, so that
        # `gap_after` still gives the gap that the call had in the whole trace.
        delay = call.start - calls[at - 1].end - gap
        if weight != 1 or delay != call.delay:
            calls[at] = replace(call, weight=weight, delay=delay)
    run_numbers = np.searchsorted(np.flatnonzero(begins_run), kept, "right")
    runs = _cut(calls, np.flatnonzero(starts_of_runs(run_numbers)))
    weight_sums = np.bincount(places[kept], weights, len(thinner.counts))
    corrections = (thinner.counts / weight_sums.clip(min=1))[places[kept]].tolist()
    return Excerpt(
        runs, steps, thinner.is_exact, dict(zip(map(_place_key, calls), corrections, strict=True))
    )


def _cut(calls: list[Call], starts: Ints) -> list[list[Call]]:
    return [calls[a:b] for a, b in pairwise([*starts.tolist(), len(calls)])]


def _in_runs(table: CallTable, rows: Ints) -> tuple[Ints, Mask]:
    """Returns the rows sorted run by run, and a mask of each run's start."""
    owners = looked_up(table.thread, rows)
    if (nested := looked_up(table.parent_id != NONE, rows)).any():
        owners = owners.astype(np.int32)
        owners[nested] = labelled(table.parent_id[rows[nested]])[1] + np.int32(len(table.threads))
    if len(rows) and (owners != owners[0]).any():
        order = np.argsort(owners, kind="stable").astype(np.int32)
        rows, owners = looked_up(rows, order), looked_up(owners, order)
    return rows, starts_of_runs(owners)


def find_boundaries(table: CallTable, rows: Ints, places: Ints, steps: Steps | None) -> Ints:
    """Returns the boundary before each of the calls, in the encoding of thinning.py."""
    boundaries = np.full(len(rows), NO_BOUNDARY, np.int16)
    for at in range(1, len(rows), _CHUNK):
        end = min(at + _CHUNK, len(rows))
        paused = table.gaps(rows[at - 1 : end - 1], rows[at:end]) > PAUSE_NS
        if steps is None:
            boundaries[at:end][paused] = ROOT_PAUSE
            continue
        pairs, labels = paired(places[at - 1 : end - 1], places[at:end], len(table.stacks))
        choices = [_boundary_between(table.stacks[a], table.stacks[b], steps) for a, b in pairs]
        # Column 0 holds the boundary without a pause, and column 1 the boundary after a pause.
        boundaries[at:end] = np.array(choices, np.int16)[labels, paused.view(np.int8)]
    return boundaries


def _boundary_between(before: Stack, after: Stack, steps: Steps) -> tuple[int, int]:
    """Returns the boundary between two stacks' calls: without a pause, and with one."""
    kept, new_round = steps[before, after]
    if not kept:
        return NEXT_ROOT, ROOT_PAUSE
    usual = boundary(kept, NEXT_ROUND if new_round else NEXT_ITEM)
    loops = sum(level.loop is not None for level in steps.levels[after][:kept])
    if new_round and loops > 1:
        # A pause may be the only sign that an inner loop ended and began again.
        return usual, boundary(kept, PAUSE)
    return usual, usual
