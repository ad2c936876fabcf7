"""Who sleeps in the SDK's synchronisation OCalls, and who wakes them.

Their arguments name threads by an address in the enclave. A wake-up may come before its wait.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from callfold.store import Call, Thread, Trace

# Which parameter names the sleeper, and which the thread or the list of threads to wake.
_SLEEPS = {
    "sgx_thread_wait_untrusted_event_ocall": 0,
    "sgx_thread_setwait_untrusted_events_ocall": 1,
    "pthread_wait_timeout_ocall": 0,
}
_WAKES = {
    "sgx_thread_set_untrusted_event_ocall": 0,
    "sgx_thread_setwait_untrusted_events_ocall": 0,
    "sgx_thread_set_multiple_untrusted_events_ocall": 0,
    "pthread_wakeup_ocall": 0,
}


class Party(NamedTuple):
    thread: Thread
    ecall: str | None  # None if the trace does not hold it


@dataclass(frozen=True)
class Waits:
    sleeper: Party
    waker: Party | None  # None if the trace does not show one
    count: int
    unfinished: int
    median_ns: int | None
    total_ns: int


def find_waits(trace: Trace) -> list[Waits]:
    """The longest in all first."""
    ocalls = [call for call in trace.calls if call.function.kind == "ocall"]
    sleeps = [call for call in ocalls if call.name in _SLEEPS]
    by_id = {call.id: call for call in ocalls}
    wakers = {by_id[a]: by_id[b] for a, b in trace.wakers.items()} or dict(
        _pairs(trace, sleeps, [c for c in ocalls if c.name in _WAKES])
    )
    groups: dict[tuple[Party, Party | None], list[Call]] = defaultdict(list)
    for sleep in sleeps:
        groups[_party(sleep), _party(wakers[sleep]) if sleep in wakers else None].append(sleep)
    rows = []
    for (sleeper, waker), calls in groups.items():
        times = [
            max(round(call.duration - trace.tracer_inside_ns), 0)
            for call in calls
            if call.duration is not None
        ]
        median = median_low(times) if times else None
        rows.append(Waits(sleeper, waker, len(calls), len(calls) - len(times), median, sum(times)))
    return sorted(rows, key=lambda row: (-row.unfinished, -row.total_ns))


def _party(ocall: Call) -> Party:
    return Party(ocall.thread, ocall.parent.name if ocall.parent else None)


def _pairs(trace: Trace, sleeps: list[Call], wakes: list[Call]) -> Iterator[tuple[Call, Call]]:
    """Each wait, with the last wake-up for its thread that no earlier wait used up."""
    pending: dict[object, deque[Call]] = defaultdict(deque)
    for wake in wakes:
        for name in _named(trace, wake, _WAKES[wake.name]):
            pending[wake.function.enclave, name].append(wake)
    for sleep in sleeps:
        for name in _named(trace, sleep, _SLEEPS[sleep.name]):
            queue, last = pending[sleep.function.enclave, name], None
            while queue and sleep.duration is not None and queue[0].start <= sleep.end:
                last = queue.popleft()
            if last:
                yield sleep, last


def _named(trace: Trace, call: Call, index: int) -> list[int]:
    if index >= len(call.parameters) or not call.arguments:
        return []
    parameter = call.parameters[index]
    if parameter.buffer is None:
        return [parameter.bits(call.arguments)]
    elements = trace.elements(call, parameter, after=False)
    return [name for name in elements.known if name] if elements else []
