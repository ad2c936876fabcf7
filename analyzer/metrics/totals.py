"""Counts a trace's transitions, and prices them."""

import math
from dataclasses import dataclass

import numpy as np

from callfold.analyzer.metrics.costs import Costs
from callfold.arrays import Mask, chunks, counted
from callfold.store.trace.call_table import INTEL, NONE, SERVICE, CallTable
from callfold.store.trace.status import NEVER_ENTERED


@dataclass(frozen=True)
class Totals:
    transitions: int
    # The least and the greatest number of calls that really entered or left the enclave. The two
    # differ because one of Intel's switchless calls may fall back to a crossing unseen.
    crossings: tuple[int, int]
    threads: int
    span_ns: int  # from the first call's start to the last one's
    # These two times are predicted by the cost model.
    transitions_ns: float
    copies_ns: float
    run_ns: int  # from the first call's start to the end of the last one that ended
    inside_ns: int  # the measured time of the outermost calls, added up over all threads

    @property
    def cost_ns(self) -> float:
        return self.transitions_ns + self.copies_ns

    @property
    def busy_cores(self) -> int:
        """The fewest cores on which the calls could have taken the time that they took."""
        return max(1, math.ceil(self.inside_ns / max(self.run_ns, 1)))

    @property
    def predicted_run_ns(self) -> float:
        """The run's length, stretched if its calls took less time than they are predicted to cost.

        That happens on a simulator. The transitions so never exceed the run, on `busy_cores`.
        """
        return self.run_ns + max(self.transitions_ns - self.inside_ns, 0) / self.busy_cores


def count_totals(table: CallTable, costs: Costs, copies_ns: float = 0) -> Totals:
    made = _reached_other_side(table)
    crossed = made & ((table.switchless == 0) | (table.switchless == SERVICE))
    transitions, crossings = int(_transitions_among(made, table).sum()), int(crossed.sum())
    unsure = int((made & (table.switchless == INTEL)).sum())
    ocalls = int((crossed & table.where(lambda function: function.kind == "ocall")).sum())
    return Totals(
        transitions,
        (crossings, crossings + unsure),
        int(np.count_nonzero(counted(table.thread, len(table.threads)))),
        table.span_ns,
        (crossings - ocalls) * costs.ecall_ns
        + ocalls * costs.ocall_ns
        + int((made & ~crossed).sum()) * costs.hot_call_ns,
        copies_ns,
        *_run_and_inside(table),
    )


def _run_and_inside(table: CallTable) -> tuple[int, int]:
    end = inside = 0
    for part in chunks(len(table)):
        durations = table.duration[part].clip(min=0).astype(np.int64)
        end = max(end, int((table.start[part] + durations).max()))
        inside += int(durations[table.parent[part] == NONE].sum())
    return end - int(table.start[0]) if len(table) else 0, inside


def transition_rows(table: CallTable) -> Mask:
    """Returns the calls that are transitions: not refused ones, nor the runtime's own entries."""
    return _transitions_among(_reached_other_side(table), table)


def _transitions_among(made: Mask, table: CallTable) -> Mask:
    transitions: Mask = made & (table.switchless != SERVICE)
    return transitions


def _reached_other_side(table: CallTable) -> Mask:
    """Returns the calls that the uRTS did not refuse.

    A call with nested calls did enter, whatever status it returned.
    """
    made = np.ones(len(table), bool)
    for status in NEVER_ENTERED:
        made &= table.status != np.int32(status)
    made[table.parent[table.parent != NONE]] = True
    return made
