"""Finds ECalls that leave the enclave to sleep on a lock that is soon free again."""

from collections.abc import Iterator

import numpy as np

from callfold.analyzer.costs import Costs
from callfold.analyzer.patterns import Pattern
from callfold.analyzer.places import Places
from callfold.analyzer.waits import SLEEPS
from callfold.store.arrays import grouped
from callfold.store.table import NONE, CallTable

_SHORT_SLEEP_NS = 100_000  # little more than the scheduler takes to wake a thread
_LEAST_SLEEPS, _LEAST_SHARE = 8, 0.25


def contention_patterns(table: CallTable, places: Places, costs: Costs) -> Iterator[Pattern]:
    sleeps = table.where(lambda function: function.synchronises and function.name in SLEEPS)
    rows = np.flatnonzero(sleeps & (table.parent != NONE) & (table.duration != NONE))
    for index, positions in grouped(table.canonical[table.function[table.parent[rows]]]):
        own, ecall = rows[positions], table.functions[index].name
        durations = table.duration[own].astype(np.int64)
        short = int((durations <= _SHORT_SLEEP_NS).sum())
        if short < max(_LEAST_SLEEPS, _LEAST_SHARE * len(own)):
            continue
        names = sorted({table.functions[n].name for n in np.unique(table.function[own])})
        median = int(np.median(durations))
        yield Pattern(
            kind="contention",
            place=places.usual(own),
            calls=[ecall, *names],
            expression=f"{ecall} {{ {' | '.join(names)} }}",
            formula="2",  # the sleep, and another thread's OCall that ends it
            instances=len(own),
            agreeing=short,
            agreement=f"sleeps took under {_SHORT_SLEEP_NS // 1000} µs",
            transitions=2 * len(own),
            wasted_ns=2 * short * costs.ocall_ns,
            remarks=["each sleep costs an OCall, and so does its wake-up: spin before sleeping"],
            details={"inside": ecall, "median_sleep_ns": median},
        )
