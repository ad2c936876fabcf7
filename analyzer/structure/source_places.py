"""Chooses the line of the program's source to which a call is attributed."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from callfold.analyzer.metrics.call_paths import frames_to
from callfold.analyzer.structure.shapes import NOWHERE
from callfold.arrays import Ints, spread
from callfold.store import Frame, Site, Stack
from callfold.store.trace.call_table import NONE, CallTable
from callfold.store.trace.stacks import Owner

_SAMPLE = 100_000


class SourcePlaces:
    def __init__(self, table: CallTable) -> None:
        self._table = table
        # For each function, the lines from which it reaches an ECall or an OCall.
        self._lines: dict[str, set[int]] = defaultdict(set)
        # For each call site, the functions that it called. Several mean a call through a pointer.
        self._callees: dict[Site, set[int]] = defaultdict(set)
        inside = dict.fromkeys(stack.in_enclave for stack in table.stacks)
        for stack in [*table.stacks, *filter(None, inside)]:
            for site, callee in pairwise(stack.sites):
                _, owner = site.owned_frames()[-1]
                # A library such as cgo passes all calls on through one site. Its callees are
                # ordinary wrappers, and must not be taken for handlers.
                if owner is Owner.USER:
                    self._callees[site].add(callee.entry)
            for frame in stack.user_frames:
                self._lines[frame.function].add(frame.line)

    def usual_place(self, rows: Ints) -> Frame:
        """Returns where most of these calls are made.

        An OCall is placed in the enclave or, if it has no stack there, where its ECall is made.

        The place is the innermost frame above the proxy that is not a wrapper's. A wrapper reaches
        calls from only one line, and has no loop around that line. A handler, which its caller
        chooses through a pointer, never counts as a wrapper.
        """
        table, rows = self._table, spread(rows, _SAMPLE)
        commonest_stack = np.bincount(table.stack[rows]).argmax()
        row = rows[np.argmax(table.stack[rows] == commonest_stack)]
        stack = table.stacks[table.stack[row]]
        function = table.functions[table.function[row]]
        if function.kind == "ocall" and not stack.in_enclave:
            parents = table.parent[rows][table.parent[rows] != NONE]
            return self.usual_place(parents) if len(parents) else NOWHERE
        frames, stack = frames_to(stack, function), stack.in_enclave or stack
        looping = {site.frames[loop.depth].function for site in stack.sites for loop in site.loops}
        looping |= self._callers_of_library_loops(stack)
        handlers = {b.frames[0] for a, b in pairwise(stack.sites) if len(self._callees[a]) > 1}
        for frame in reversed(frames):
            if (
                frame in handlers
                or frame.function in looping
                or len(self._lines[frame.function]) > 1
            ):
                return frame
        return frames[-1] if frames else NOWHERE

    @staticmethod
    def _callers_of_library_loops(stack: Stack) -> set[str]:
        """Returns the user's functions that call a library which loops, such as std::for_each."""
        found, caller = set(), ""
        for site in stack.sites:
            for depth, (frame, owner) in enumerate(site.owned_frames()):
                if owner is Owner.USER:
                    caller = frame.function
                elif owner is Owner.LIBRARY and any(loop.depth == depth for loop in site.loops):
                    found.add(caller)
        return found
