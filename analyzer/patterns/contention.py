"""Finds ECalls that leave the enclave to sleep on a lock that is soon free again."""

from collections.abc import Iterator

import numpy as np

from callfold.analyzer.metrics.costs import Costs
from callfold.analyzer.metrics.waits import SLEEPS
from callfold.analyzer.patterns.pattern import Pattern
from callfold.analyzer.structure.source_places import SourcePlaces
from callfold.arrays import grouped
from callfold.store.trace.call_table import NONE, CallTable

_SHORT_SLEEP_NS = 100_000  # little more than the scheduler takes to wake a thread
_MIN_SHORT_SLEEPS, _MIN_SHORT_SHARE = 8, 0.25


def contention_patterns(table: CallTable, places: SourcePlaces, costs: Costs) -> Iterator[Pattern]:
    sleeps = table.where(lambda function: function.synchronises and function.name in SLEEPS)
    rows = np.flatnonzero(sleeps & (table.parent != NONE) & (table.duration != NONE))
    for index, positions in grouped(table.canonical[table.function[table.parent[rows]]]):
        sleep_rows, ecall = rows[positions], table.functions[index].name
        durations = table.duration[sleep_rows].astype(np.int64)
        short = int((durations <= _SHORT_SLEEP_NS).sum())
        if short < max(_MIN_SHORT_SLEEPS, _MIN_SHORT_SHARE * len(sleep_rows)):
            continue
        names = sorted({table.functions[n].name for n in np.unique(table.function[sleep_rows])})
        median = int(np.median(durations))
        yield Pattern(
            kind="contention",
            place=places.usual_place(sleep_rows),
            calls=[ecall, *names],
            expression=f"{ecall} {{ {' | '.join(names)} }}",
            formula="2",  # the sleep, and another thread's OCall that ends it
            instances=len(sleep_rows),
            agreeing=short,
            agreement=f"sleeps took under {_SHORT_SLEEP_NS // 1000} µs",
            transitions=2 * len(sleep_rows),
            removable=2 * short,
            wasted_ns=2 * short * costs.ocall_ns,
            remarks=["each sleep costs an OCall, and so does its wake-up: spin before sleeping"],
            details={"inside": ecall, "median_sleep_ns": median},
        )
