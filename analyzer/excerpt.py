"""Shortens a long trace for the analyses that need an object for each call.

Rounds of a loop that make the same calls from the same places are alike. A few of each sort are
kept, and their calls get weights, so that every count still comes out as in the whole trace.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from callfold.analyzer.steps import PAUSE_NS, Steps
from callfold.analyzer.thinning import NEW_RUN, NEXT_ITEM, NO_SEAM, PAUSE, ROUND, Thinner
from callfold.store import Call
from callfold.store.arrays import (
    Ints,
    Mask,
    counted,
    labelled,
    looked_up,
    paired,
    rows_of,
    starts_of_runs,
)
from callfold.store.table import NONE, CallTable

_CHUNK = 1 << 18


@dataclass(frozen=True)
class Excerpt:
    runs: list[list[Call]]  # the ECalls that follow one another: a thread's, or an OCall's own
    steps: Steps
    is_exact: bool = True  # false if rounds had to stand for others that are not quite alike
    # Then, by stack or else by function: the true number of calls, over what the weights give.
    corrections: Mapping[object, float] = field(default_factory=dict)

    @cached_property
    def previous(self) -> dict[Call, Call]:
        return {call: before for run in self.runs for before, call in pairwise(run)}

    def count(self, calls: Iterable[Call]) -> int:
        """The calls that these stand for. It is exact if they are all from their places."""
        if self.is_exact:
            return sum(call.weight for call in calls)
        return round(sum(call.weight * self.corrections[_symbol(call)] for call in calls))


def _symbol(call: Call) -> object:
    return call.stack if call.stack.sites else call.function


def take_excerpt(table: CallTable, most: int | None) -> Excerpt:
    """About `most` ECalls; all of them if there are no more, or if it is None."""
    rows, begins = _in_runs(table)
    stacks = looked_up(table.stack, rows)
    steps = Steps([table.stacks[n] for n in np.flatnonzero(counted(stacks, len(table.stacks)))])
    if most is None or len(rows) <= most:
        return Excerpt(_cut(table.at(rows), np.flatnonzero(begins)), steps)

    has_stacks = any(stack.sites for stack in steps.levels)
    symbols = stacks if has_stacks else looked_up(table.function, rows)
    seams = _seams(table, rows, symbols, steps if has_stacks else None)
    seams[begins] = NEW_RUN
    thinner = Thinner(symbols, seams)
    thinner.thin(0, len(rows), most // 2, 1)

    kept = np.concatenate([np.arange(start, end) for start, end, _ in thinner.kept])
    weights = [weight for start, end, weight in thinner.kept for _ in range(end - start)]
    gaps = table.gaps(rows[kept - 1], rows[kept]).tolist()
    calls = table.at(rows[kept])
    for at, (call, weight, gap) in enumerate(zip(calls, weights, gaps, strict=True)):
        # Whatever was left out before a call is no more the program's gap than the tracer is.
        delay = call.start - calls[at - 1].end - gap
        if weight != 1 or delay != call.delay:
            calls[at] = replace(call, weight=weight, delay=delay)
    run = np.searchsorted(np.flatnonzero(begins), kept, "right")
    runs = _cut(calls, np.flatnonzero(starts_of_runs(run)))
    weighed = np.bincount(symbols[kept], weights, len(thinner.counts))
    corrections = (thinner.counts / weighed.clip(min=1))[symbols[kept]].tolist()
    return Excerpt(
        runs, steps, thinner.is_exact, dict(zip(map(_symbol, calls), corrections, strict=True))
    )


def _cut(calls: list[Call], starts: Ints) -> list[list[Call]]:
    return [calls[a:b] for a, b in pairwise([*starts.tolist(), len(calls)])]


def _in_runs(table: CallTable) -> tuple[Ints, Mask]:
    """The rows of the program's own ECalls, one run after another, and where each run begins."""
    own = table.where(lambda f: f.kind == "ecall" and not f.serves_switchless)
    with_stack = own & looked_up(np.array([bool(s.sites) for s in table.stacks], bool), table.stack)
    rows = rows_of(with_stack if with_stack.any() else own)
    owners = looked_up(table.thread, rows)
    if (nested := looked_up(table.parent_id != NONE, rows)).any():
        owners = owners.astype(np.int32)
        owners[nested] = labelled(table.parent_id[rows[nested]])[1] + np.int32(len(table.threads))
    if len(rows) and (owners != owners[0]).any():
        order = np.argsort(owners, kind="stable").astype(np.int32)
        rows, owners = looked_up(rows, order), looked_up(owners, order)
    return rows, starts_of_runs(owners)


def _seams(table: CallTable, rows: Ints, symbols: Ints, steps: Steps | None) -> Ints:
    seams = np.full(len(rows), NO_SEAM, np.int16)
    for at in range(1, len(rows), _CHUNK):
        end = min(at + _CHUNK, len(rows))
        paused = table.gaps(rows[at - 1 : end - 1], rows[at:end]) > PAUSE_NS
        if steps is None:
            seams[at:end][paused] = 3 + PAUSE
            continue
        pairs, labels = paired(symbols[at - 1 : end - 1], symbols[at:end], len(table.stacks))
        choices = []
        for before, after in ((table.stacks[a], table.stacks[b]) for a, b in pairs):
            kept, again = steps[before, after]
            depth = min(3 * (kept + 1), NO_SEAM - 4)
            loops = sum(level.loop is not None for level in steps.levels[after][:kept])
            usual = depth + (ROUND if again or not kept else NEXT_ITEM)
            # A pause may be all that shows where an inner loop ends and begins again.
            choices.append((usual, depth + PAUSE if again and loops > 1 else usual))
        seams[at:end] = np.array(choices, np.int16)[labels, paused.view(np.int8)]
    return seams
