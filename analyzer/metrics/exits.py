"""The page faults and preemptions of each ECall, which are asynchronous exits on hardware."""

from dataclasses import dataclass

import numpy as np

from callfold.arrays import Ints
from callfold.store import Trace
from callfold.store.trace.call_table import HOT, INTEL, NONE, CallTable
from callfold.store.trace.memory_use import ExitCauses


@dataclass(frozen=True)
class ExitStatistics:
    name: str
    enclave: str  # the path of the enclave's file
    counted: int  # the calls whose exits were counted
    interrupted: int  # the counted calls that had at least one exit
    page_faults: int
    preemptions: int
    most: int  # the greatest number of exits in a single call

    @property
    def exits(self) -> int:
        return self.page_faults + self.preemptions


def counted_rows(table: CallTable) -> Ints:
    """Returns the rows whose exits are counted: the finished ECalls that entered the enclave.

    The thread that makes a switchless or hot call waits outside, so its faults are not exits.
    """
    is_ecall = table.where(lambda function: function.kind == "ecall")
    entered = (table.switchless != INTEL) & (table.switchless != HOT)
    return np.flatnonzero(is_ecall & entered & (table.duration != NONE))


def exit_statistics(trace: Trace) -> list[ExitStatistics]:
    """Returns the statistics of each ECall, with the most exits first."""
    if not trace.memory.counts_exits:
        return []
    table, causes = trace.table, trace.memory.exit_causes
    is_counted = np.zeros(len(table), bool)
    is_counted[counted_rows(table)] = True
    is_interrupted = np.isin(table.id, list(causes))
    found = []
    for function, rows in table.by_function.items():
        if counted := int(np.count_nonzero(is_counted[rows])):
            own = [causes[key] for key in table.id[rows[is_interrupted[rows]]].tolist()]
            found.append(
                ExitStatistics(
                    function.name,
                    function.enclave.path,
                    counted,
                    interrupted=len(own),
                    page_faults=sum(cause.page_faults for cause in own),
                    preemptions=sum(cause.preemptions for cause in own),
                    most=max(map(sum, own), default=0),
                )
            )
    return sorted(found, key=lambda row: (-row.exits, row.name, row.enclave))


class CallExits:
    """Looks up the exits of single calls."""

    def __init__(self, trace: Trace) -> None:
        self._causes = trace.memory.exit_causes
        rows = counted_rows(trace.table) if trace.memory.counts_exits else np.arange(0)
        self._counted = np.sort(trace.table.id[rows].astype(np.int64))

    def of(self, call_id: int) -> ExitCauses | None:
        """Returns a call's exits, which may be zero, or None if they were not counted."""
        if not len(self._counted):
            return None
        at = min(int(self._counted.searchsorted(call_id)), len(self._counted) - 1)
        return self._causes.get(call_id, ExitCauses()) if self._counted[at] == call_id else None


def exits_with_nested(trace: Trace) -> Ints:
    """Returns, for each row of the table, the exits of its call and of the calls nested in it."""
    table = trace.table
    exits = np.zeros(len(table), np.int64)
    rows = np.flatnonzero(np.isin(table.id, list(trace.exits)))
    exits[rows] = [trace.exits[key] for key in table.id[rows].tolist()]
    for nested in reversed(table.levels):
        np.add.at(exits, table.parent[nested], exits[nested])
    return exits
