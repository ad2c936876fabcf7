"""Counts and latencies for each call."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from callfold.store import Call, Function, Trace
from callfold.store.status import status_name


@dataclass(frozen=True)
class CallStatistics:
    """Times are of the calls that succeeded, and include the calls nested in them.

    The tracer's own cost is subtracted, if the trace knows it. None if no call succeeded.
    """

    name: str
    kind: str
    enclave: str  # its file
    count: int
    switchless: int
    failed: int
    failures: dict[str, int]  # by the name of the status
    unfinished: int
    threads: int
    aex: int  # asynchronous exits, which only an imported trace counts
    total_ns: int | None
    median_ns: int | None
    p99_ns: int | None
    max_ns: int | None


def call_statistics(trace: Trace) -> list[CallStatistics]:
    """The most frequent first. Enclaves made from one file count as one."""
    by_function: dict[Function, list[Call]] = defaultdict(list)
    for call in trace.calls:
        by_function[call.function].append(call)
    groups: dict[tuple[str, str, str], list[Call]] = defaultdict(list)
    for function, calls in by_function.items():
        groups[function.enclave.identity, function.kind, function.name] += calls
    nested = _nested_counts(trace)
    rows = [_summarise(trace, calls, nested) for calls in groups.values()]
    return sorted(rows, key=lambda row: (-row.count, row.name, row.enclave))


def _nested_counts(trace: Trace) -> Counter[Call]:
    """How many calls lie below each call, at any depth."""
    below: Counter[Call] = Counter()
    for call in reversed(trace.calls):
        if call.parent:
            below[call.parent] += 1 + below.get(call, 0)
    return below


def _summarise(trace: Trace, calls: list[Call], nested: Counter[Call]) -> CallStatistics:
    own, each = trace.tracer_inside_ns, trace.tracer_total_ns
    times = sorted(
        call.duration - own - each * nested.get(call, 0)
        for call in calls
        if call.status == 0 and call.duration is not None
    )
    failures = Counter(call.status for call in calls if call.status)

    def at(percent: int) -> int | None:
        index = min(len(times) * percent // 100, len(times) - 1)
        return max(round(times[index]), 0) if times else None

    function = calls[0].function
    return CallStatistics(
        function.name,
        function.kind,
        function.enclave.path,
        count=len(calls),
        switchless=sum(call.switchless for call in calls),
        failed=failures.total(),
        failures={status_name(status): count for status, count in failures.most_common()},
        unfinished=sum(call.duration is None for call in calls),
        threads=len({call.thread for call in calls}),
        aex=sum(trace.exits.get(call.id, 0) for call in calls) if trace.exits else 0,
        total_ns=max(round(sum(times)), 0) if times else None,
        median_ns=at(50),
        p99_ns=at(99),
        max_ns=at(100),
    )
