"""The timeline's calls, mapped from disk. A question reads a few pages, however long the trace."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from callfold.store.arrays import Ints, Mask, chunks
from callfold.ui.tui.summary import Track

COLUMNS = ("id", "start", "duration", "function", "stack")
LOOPS = "loops"


class Block(NamedTuple):
    """One call, or the calls of a folded loop."""

    first: int
    end: int
    pattern: int | None  # the loop's
    start_ns: int
    end_ns: int


class Tracks:
    def __init__(self, folder: Path) -> None:
        def load(name: str) -> Ints:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

        self.id, self.start, self.duration, self.function, self.stack = map(load, COLUMNS)
        self._loop_firsts, self._loop_ends, self._loop_patterns = load(LOOPS)

    def block(self, row: int, *, folded: bool) -> Block:
        first, end, pattern = row, row + 1, None
        loop = int(self._loop_firsts.searchsorted(row, "right")) - 1
        if folded and loop >= 0 and row < self._loop_ends[loop]:
            first, end = int(self._loop_firsts[loop]), int(self._loop_ends[loop])
            pattern = int(self._loop_patterns[loop])
        end_ns = int(self.start[end - 1]) + max(int(self.duration[end - 1]), 0)
        return Block(first, end, pattern, int(self.start[first]), end_ns)

    def rows_at(self, track: Track, times: Ints) -> Ints:
        """For each time, the track's first row that starts then or later; else its end."""
        return track.first + self.start[track.first : track.end].searchsorted(times)

    def nearest(self, track: Track, time: int) -> int:
        after = int(self.rows_at(track, np.array([time]))[0])
        rows = [row for row in (after - 1, after) if track.first <= row < track.end]
        blocks = [self.block(row, folded=False) for row in rows]
        return min(blocks, key=lambda b: max(b.start_ns - time, time - b.end_ns)).first

    def find(self, functions: Mask, first: int) -> int | None:
        """The next row from `first` that is a call of such a function, wrapping around."""
        for offset, column in ((first, self.function[first:]), (0, self.function[:first])):
            for part in chunks(len(column) * bool(functions.any())):
                if (found := functions.take(column[part])).any():
                    return int(offset + part.start + found.argmax())
        return None
