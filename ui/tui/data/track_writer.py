"""Sorts a trace's calls into the timeline's tracks, and writes them for `Tracks` to map.

A track holds the calls of one thread at one depth of nesting, in order of time. The tracks are
stored one after another, in one file for each column. Within a track, a run of sibling calls that
belong to the same loop pattern is recorded as a loop, which the timeline can draw as one block.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from callfold.analyzer import Pattern
from callfold.arrays import (
    Ints,
    Mask,
    counted,
    grouped,
    looked_up,
    narrowed,
    paired,
    starts_of_runs,
)
from callfold.store.trace.call_table import NONE, CallTable
from callfold.ui.tui.data.summary import Succession, Track
from callfold.ui.tui.data.tracks import LOOPS

_DEEPEST = 3  # Calls that are nested deeper share the track of this depth.
_LEAST_FOLDED = 4  # A loop with fewer calls is not drawn as one block.
_LONGEST_PAUSE_NS = 10_000_000  # A longer pause ends a block, so that idle time shows.


def write_tracks(
    table: CallTable, routes: Ints, folder: Path
) -> tuple[list[Track], list[Succession]]:
    """Writes the columns. `routes` gives each call's index in `Summary.routes`."""
    laid_out = list(_tracks(table))
    follows: Counter[tuple[str, str]] = Counter()
    for _, rows in laid_out:
        follows += _successions(table, rows, _is_sibling(table, rows))
    order = np.concatenate([np.empty(0, np.int32), *(rows for _, rows in laid_out)])
    for name in ("id", "duration", "function"):
        np.save(folder / name, looked_up(getattr(table, name), order))
    # `Tracks` searches `start` for 64-bit times. NumPy would copy a narrower array first.
    np.save(folder / "start", looked_up(table.start, order).astype(np.int64))
    np.save(folder / "route", looked_up(narrowed(routes), order))
    successions = [Succession(*pair, times) for pair, times in follows.most_common()]
    return [track for track, _ in laid_out], successions


def write_loops(table: CallTable, patterns: Sequence[Pattern], folder: Path) -> None:
    loop_of = _loop_of(table, patterns)
    loops: list[Ints] = [np.empty((3, 0), np.int64)]
    for track, rows in _tracks(table):
        continues = _is_sibling(table, rows) & (table.gaps(rows[:-1], rows[1:]) < _LONGEST_PAUSE_NS)
        loops.append(_loop_runs(looked_up(loop_of, rows), continues, track.first))
    np.save(folder / LOOPS, np.concatenate(loops, axis=1))


def _tracks(table: CallTable) -> Iterator[tuple[Track, Ints]]:
    """Yields each track with the table's rows that it holds."""
    depth = np.zeros(len(table), np.int8)
    for level, rows in enumerate(table.levels, 1):
        depth[rows] = min(level, _DEEPEST)
    keys, labels = paired(table.thread, depth, _DEEPEST + 1)
    first = 0
    for label, rows in grouped(labels):
        thread = table.threads[keys[label][0]]
        name = f"{thread.name or 'thread'} {thread.tid}"
        yield Track(name, keys[label][1], first, first + len(rows)), rows
        first += len(rows)


def _is_sibling(table: CallTable, rows: Ints) -> Mask:
    """Says for each call but the first whether it has the same parent as the one before it."""
    return ~starts_of_runs(looked_up(table.parent, rows))[1:]


def _loop_of(table: CallTable, patterns: Sequence[Pattern]) -> Ints:
    """Returns, for each call, the index of the innermost loop pattern that has it, or `NONE`."""
    loops = [(n, p) for n, p in enumerate(patterns) if p.kind in ("loop", "polling")]
    # An inner loop has fewer stacks than the loops around it. Loops without stacks come last.
    loops.sort(key=lambda loop: (not loop[1].stacks, len(loop[1].stacks)))

    def around(stack: int, function: int) -> int:
        for index, loop in loops:
            is_there = not loop.stacks or table.stacks[stack] in loop.stacks
            if is_there and table.functions[function].name in loop.calls:
                return index
        return NONE

    pairs, labels = paired(table.stack, table.function, len(table.functions))
    return looked_up(np.array([around(*pair) for pair in pairs], np.int32), labels)


def _loop_runs(loop_of: Ints, continues: Mask, offset: int) -> Ints:
    """Finds the runs of a track's calls that belong to one loop.

    `continues[i]` says whether call i + 1 may join the run of call i. The result has a column for
    each run, and three rows: the run's first row, its end row, and its pattern.
    """
    starts = starts_of_runs(loop_of)
    starts[1:] |= ~continues
    firsts = np.flatnonzero(starts)
    ends = np.append(firsts[1:], len(loop_of))
    kept = (loop_of[firsts] != NONE) & (ends - firsts >= _LEAST_FOLDED)
    return np.stack([firsts[kept] + offset, ends[kept] + offset, loop_of[firsts[kept]]])


def _successions(table: CallTable, rows: Ints, is_sibling: Mask) -> Counter[tuple[str, str]]:
    called = looked_up(table.function, rows)
    pairs, labels = paired(called[:-1][is_sibling], called[1:][is_sibling], len(table.functions))
    counts: Counter[tuple[str, str]] = Counter()
    for (earlier, later), times in zip(pairs, counted(labels, len(pairs)).tolist(), strict=True):
        counts[table.functions[earlier].name, table.functions[later].name] += times
    return counts
