"""Counts and latencies for each call."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from callfold.store import Call


@dataclass(frozen=True)
class CallStatistics:
    """Times are of the calls that succeeded, and include the calls nested in them."""

    name: str
    kind: str
    count: int
    failed: int
    unfinished: int
    threads: int
    total_ns: int
    median_ns: int
    p99_ns: int
    max_ns: int


def call_statistics(calls: Iterable[Call]) -> list[CallStatistics]:
    """The most frequent first."""
    groups = defaultdict(list)
    for call in calls:
        groups[call.name, call.function.kind].append(call)
    rows = [_summarise(name, kind, group) for (name, kind), group in groups.items()]
    return sorted(rows, key=lambda row: (-row.count, row.name))


def _summarise(name: str, kind: str, calls: list[Call]) -> CallStatistics:
    times = sorted(call.duration or 0 for call in calls if call.status == 0) or [0]
    return CallStatistics(
        name,
        kind,
        count=len(calls),
        failed=sum(bool(call.status) for call in calls),
        unfinished=sum(call.duration is None for call in calls),
        threads=len({call.thread for call in calls}),
        total_ns=sum(times),
        median_ns=times[len(times) // 2],
        p99_ns=times[len(times) * 99 // 100],
        max_ns=times[-1],
    )
