"""The part of a trace that an analysis is to look at."""

import math
from dataclasses import dataclass

import numpy as np

from callfold.errors import CallfoldError
from callfold.store.calls import Thread
from callfold.store.table import CallTable

_NAMED = 8


@dataclass(frozen=True)
class Selection:
    start: float = 0  # seconds since the recording began
    end: float = math.inf
    threads: tuple[str, ...] = ()  # each a name or an id; none means all

    def __str__(self) -> str:
        parts = [f"from {self.start:g} s"] * (self.start > 0)
        parts += [f"up to {self.end:g} s"] * (self.end < math.inf)
        parts += [f"on thread {' or '.join(self.threads)}"] * bool(self.threads)
        return " ".join(parts)

    def of(self, table: CallTable) -> CallTable:
        """The calls that start in the window, on those threads."""
        if self == Selection():
            return table
        for wanted in self.threads:
            if not any(wanted in _names(thread) for thread in table.threads):
                known = [f"{thread.tid} ({thread.name})" for thread in table.threads]
                listed = ", ".join(known[:_NAMED]) + ", ..." * (len(known) > _NAMED)
                raise CallfoldError(
                    f"the trace has no thread '{wanted}'; it has {listed or 'none'}"
                )
        chosen = [not self.threads or bool(_names(t) & set(self.threads)) for t in table.threads]
        kept = np.array(chosen, bool)[table.thread]
        kept &= table.start >= np.float64(self.start * 1e9)
        kept &= table.start <= np.float64(self.end * 1e9)
        if len(table) and not kept.any():
            first, last = (int(table.start[row]) / 1e9 for row in (0, -1))
            raise CallfoldError(
                f"the trace has no call {self}: its calls run from {first:.6f} to {last:.6f} s"
            )
        return table.only(kept)


def _names(thread: Thread) -> set[str]:
    return {thread.name, str(thread.tid)}
