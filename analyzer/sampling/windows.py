"""Takes windows of consecutive calls from all over a long trace, for the planner.

An excerpt (excerpt.py) keeps single rounds of a loop, which is enough to count. What a cache saves
depends on every call between two others, so the planner needs unbroken stretches instead.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from callfold.analyzer.sampling.excerpt import find_boundaries
from callfold.analyzer.structure.stack_steps import Steps
from callfold.arrays import Ints, Mask, counted, grouped, looked_up, rows_of
from callfold.store import Trace
from callfold.store.trace.call_table import NONE, CallTable
from callfold.store.trace.trace import Gap

_WINDOWS = 24
_REACH = 256  # the calls for a slack are sought among this many times as many rows
_RARE_SHARE = 16  # the window around a rare call is this many times shorter than the others


def take_windows(trace: Trace, size: int, wanted: Sequence[int] = ()) -> Trace:
    """Returns a loaded trace of about `size` calls, whose `gaps` say what it leaves out.

    Most windows are evenly spaced. Short ones are added around the rows in `wanted`, and around
    each kind of call that the others lack, since one failure or one OCall can rule a rewrite out.
    """
    table, length = trace.table, max(size // _WINDOWS, 1)
    windows = _Windows(table)
    for start in np.linspace(0, len(table) - length, _WINDOWS).astype(int).tolist():
        windows.add(start, start + length, slack=length // 8)
    for row in wanted:
        windows.add(row, row + 1, slack=length // _RARE_SHARE)
    for rows in _kinds_of_calls(table):
        if not looked_up(windows.kept, rows).any():
            windows.add(int(rows[0]), int(rows[0]) + 1, slack=length // _RARE_SHARE)
    kept = windows.kept
    for rows in reversed(table.levels):
        kept[table.parent[rows[looked_up(kept, rows)]]] = True
    return replace(trace, calls=table.only(kept), gaps=list(_gaps(table, kept))).loaded()


def _kinds_of_calls(table: CallTable) -> Iterator[Ints]:
    """Yields each function's rows, and those of them that fail, are switchless or are nested."""
    for rows in table.by_function.values():
        yield rows
        for column in (table.status, table.switchless):
            if len(unusual := rows[looked_up(column, rows) != 0]):
                yield unusual
        nested = rows[looked_up(table.parent, rows) != NONE]
        callers = looked_up(table.function, looked_up(table.parent, nested))
        yield from (nested[positions] for _, positions in grouped(callers) if len(positions))


class _Windows:
    """Marks the rows of the windows in `kept`."""

    def __init__(self, table: CallTable) -> None:
        self._table = table
        self.kept: Mask = np.zeros(len(table), bool)
        has_stacks = any(stack.sites for stack in table.stacks)
        self._steps = Steps(table.stacks) if has_stacks else None

    def add(self, start: int, end: int, slack: int) -> None:
        """Keeps these rows, and up to `slack` more on either side.

        Each thread's part begins and ends as far outside its loops as the slack allows. A loop
        that was cut would seem to have no call before it, or too few rounds.
        """
        table = self._table
        self.kept[start:end] = True
        threads = np.unique(table.thread[start:end])
        # A thread's next call may be far away, if other threads had the cores meanwhile.
        low, high = max(start - _REACH * slack, 0), end + _REACH * slack
        for thread in threads if (own_slack := slack // len(threads)) else ():
            rows = np.flatnonzero(table.thread[low:high] == thread) + low
            n_before, n_up_to_end = np.searchsorted(rows, [start, end]).tolist()
            first = self._best_cut(rows[max(n_before - own_slack, 0) : n_before + 1], back=True)
            last = self._best_cut(rows[n_up_to_end - 1 : n_up_to_end + own_slack], back=False)
            self.kept[rows[(rows >= first) & (rows < last)]] = True

    def _best_cut(self, rows: Ints, *, back: bool) -> int:
        """Returns the row after the outermost boundary among one thread's rows.

        Of equal ones, that is the last if the search goes `back`, and otherwise the first.
        """
        table = self._table
        roots = rows[table.parent_id[rows] == NONE]
        if len(roots) < 2:
            return int(rows[-1] if back else rows[0])
        depths = find_boundaries(table, roots, table.stack[roots], self._steps)[1:]
        return int(roots[1:][np.flatnonzero(depths == depths.min())[-1 if back else 0]])


def _gaps(table: CallTable, kept: Mask) -> Iterator[Gap]:
    """Yields a gap wherever calls are missing between two kept calls that are not nested."""
    roots = rows_of(kept & (table.parent == NONE))
    n_kept_before = np.searchsorted(rows_of(kept), roots)
    n_missing_before = roots - n_kept_before
    for at in np.flatnonzero(np.diff(n_missing_before)).tolist():
        low, high = int(roots[at]), int(roots[at + 1])
        rows = rows_of(~kept[low:high]) + low
        functions = looked_up(table.function, rows)
        spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
        empties_caches = False
        for number in np.flatnonzero(counted(functions, len(table.functions))).tolist():
            function, own = table.functions[number], rows[functions == number]
            spans[function.name].append((int(table.start[own[0]]), int(table.ends(own).max())))
            has_failed = function.kind == "ecall" and bool(table.status[own].any())
            empties_caches |= has_failed or function.is_unknown_ecall
        yield Gap(int(table.start[high]), dict(spans), empties_caches)
