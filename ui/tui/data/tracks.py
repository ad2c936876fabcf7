"""Reads the timeline's calls from memory-mapped files.

A lookup by time is a binary search, so it reads only a few pages, however long the trace is.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from callfold.arrays import Ints, Mask, chunks
from callfold.ui.tui.data.summary import Track

_COLUMNS = ("id", "start", "duration", "function", "route")
LOOPS = "loops"


class TrackBlock(NamedTuple):
    """What the timeline draws as one unit: a call, or all calls of a folded loop."""

    first: int
    end: int
    pattern: int | None  # the loop's index among the patterns; None for a single call
    start_ns: int
    end_ns: int


class Tracks:
    """The columns of all calls. The calls of each `Track` are adjacent rows, in order of time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.id, self.start, self.duration, self.function, self.route = map(self._load, _COLUMNS)
        self._loop_firsts, self._loop_ends, self._loop_patterns = np.empty((3, 0), np.int64)

    def load_loops(self) -> None:
        """Reads the loops, which are written only once the patterns have been found."""
        self._loop_firsts, self._loop_ends, self._loop_patterns = self._load(LOOPS)

    def _load(self, name: str) -> Ints:
        return np.asarray(np.load(self._folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))

    def block(self, row: int, *, folded: bool) -> TrackBlock:
        """Returns the block that holds `row`: its loop if loops are `folded`, or else the call."""
        first, end, pattern = row, row + 1, None
        loop = int(self._loop_firsts.searchsorted(row, "right")) - 1
        if folded and loop >= 0 and row < self._loop_ends[loop]:
            first, end = int(self._loop_firsts[loop]), int(self._loop_ends[loop])
            pattern = int(self._loop_patterns[loop])
        end_ns = int(self.start[end - 1]) + max(int(self.duration[end - 1]), 0)
        return TrackBlock(first, end, pattern, int(self.start[first]), end_ns)

    def rows_at(self, track: Track, times: Ints) -> Ints:
        """Returns, for each time, the track's first row that starts then or later, or its end."""
        return track.first + self.start[track.first : track.end].searchsorted(times)

    def nearest(self, track: Track, time: int) -> int:
        """Returns the row of the track's call that is closest to `time`."""
        after = int(self.rows_at(track, np.array([time]))[0])
        rows = [row for row in (after - 1, after) if track.first <= row < track.end]
        blocks = [self.block(row, folded=False) for row in rows]
        return min(blocks, key=lambda b: max(b.start_ns - time, time - b.end_ns)).first

    def find(self, functions: Mask, first: int) -> int | None:
        """Finds the next row from `first` on whose function is in the mask, wrapping around."""
        if not functions.any():
            return None
        for offset, column in ((first, self.function[first:]), (0, self.function[:first])):
            for part in chunks(len(column)):
                if (found := functions.take(column[part])).any():
                    return int(offset + part.start + found.argmax())
        return None
