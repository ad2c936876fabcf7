"""Counts a trace's transitions, and prices them."""

from dataclasses import dataclass

import numpy as np

from callfold.analyzer.costs import Costs
from callfold.store.arrays import Mask, counted
from callfold.store.status import NEVER_ENTERED
from callfold.store.table import INTEL, NONE, SERVICE, CallTable


@dataclass(frozen=True)
class Totals:
    transitions: int
    crossings: tuple[int, int]  # least and most: a switchless call may have fallen back
    threads: int
    span_ns: int  # from the first call's start to the last one's
    # Predictions, by a cost model.
    transitions_ns: float
    copies_ns: float


def count_totals(table: CallTable, costs: Costs, copies_ns: float = 0) -> Totals:
    made = left_their_side(table)
    crossed = made & ((table.switchless == 0) | (table.switchless == SERVICE))
    transitions, crossings = int((made & (table.switchless != SERVICE)).sum()), int(crossed.sum())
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
    )


def left_their_side(table: CallTable) -> Mask:
    made = np.ones(len(table), bool)
    for status in NEVER_ENTERED:
        made &= table.status != np.int32(status)
    made[table.parent[table.parent != NONE]] = True
    return made
