"""Which place in the program's source a call is put down to."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from callfold.analyzer.callgraph import program_frames
from callfold.analyzer.shapes import NOWHERE
from callfold.store import Frame, Site
from callfold.store.arrays import Ints, spread
from callfold.store.table import NONE, CallTable

_SAMPLE = 100_000


class Places:
    def __init__(self, table: CallTable) -> None:
        self._table = table
        self._lines: dict[str, set[int]] = defaultdict(set)  # that lead to an ECall, by function
        self._callees: dict[Site, set[int]] = defaultdict(set)
        for stack in table.stacks:
            for site, callee in pairwise(stack.sites):
                self._callees[site].add(callee.entry)
            for frame in stack.frames:
                self._lines[frame.function].add(frame.line)

    def usual(self, rows: Ints) -> Frame:
        """Where most of these calls are made; for OCalls, where their ECall is.

        That is the first frame above the proxy and its wrappers. A wrapper makes no other ECall,
        and has no loop around this one. A handler that is chosen through a pointer is no wrapper.
        """
        table, rows = self._table, spread(rows, _SAMPLE)
        if table.functions[table.function[rows[0]]].kind == "ocall":
            rows = table.parent[rows][table.parent[rows] != NONE]
            if not len(rows):
                return NOWHERE
        row = rows[np.argmax(table.stack[rows] == np.bincount(table.stack[rows]).argmax())]
        stack = table.stacks[table.stack[row]]
        frames = program_frames(stack, table.functions[table.function[row]].name)
        looping = {site.frames[loop.depth].function for site in stack.sites for loop in site.loops}
        handlers = {b.frames[0] for a, b in pairwise(stack.sites) if len(self._callees[a]) > 1}
        for frame in reversed(frames):
            if (
                frame in handlers
                or frame.function in looping
                or len(self._lines[frame.function]) > 1
            ):
                return frame
        return frames[-1] if frames else NOWHERE
