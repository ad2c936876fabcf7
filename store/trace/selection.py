"""The part of a trace that an analysis is to look at."""

import math
from dataclasses import dataclass

import numpy as np

from callfold.errors import CallfoldError
from callfold.store.trace.call_table import CallTable
from callfold.store.trace.calls import Thread

_MAX_THREADS_LISTED = 8


@dataclass(frozen=True)
class Selection:
    start: float = 0  # seconds since the recording began
    end: float = math.inf
    threads: tuple[str, ...] = ()  # each is a thread's name or tid; empty selects all threads

    def __str__(self) -> str:
        parts = []
        if self.start > 0:
            parts.append(f"from {self.start:g} s")
        if self.end < math.inf:
            parts.append(f"up to {self.end:g} s")
        if self.threads:
            parts.append(f"on thread {' or '.join(self.threads)}")
        return " ".join(parts)

    @property
    def options(self) -> list[str]:
        """The command-line options that make this selection."""
        words = ["--from", str(self.start)] if self.start > 0 else []
        words += ["--to", str(self.end)] if self.end < math.inf else []
        return words + [word for thread in self.threads for word in ("--thread", thread)]

    def of(self, table: CallTable) -> CallTable:
        """Returns the calls of `table` that start in the selected time, on the selected threads."""
        if self == Selection():
            return table
        for wanted in self.threads:
            if not any(wanted in _names(thread) for thread in table.threads):
                known = [f"{thread.tid} ({thread.name})" for thread in table.threads]
                listed = ", ".join(known[:_MAX_THREADS_LISTED])
                if len(known) > _MAX_THREADS_LISTED:
                    listed += ", ..."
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
