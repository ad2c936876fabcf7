"""Who sleeps in the SDK's synchronisation OCalls, and who wakes them.

Their arguments name threads by an address in the enclave. A wake-up may come before its wait.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from callfold.store import Call, Thread, Trace
from callfold.store.table import NONE

# Which parameter names the sleeper, and which the thread or the list of threads to wake.
SLEEPS = {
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


def find_waits(trace: Trace, most: int | None) -> list[Waits]:
    """The longest in all first. With `most`, among only the first so many of those OCalls."""
    table = trace.table
    own = np.flatnonzero(table.where(lambda function: function.synchronises))[:most]
    parents = table.parent[own]
    calls = table.at(np.union1d(own, parents[parents != NONE]))
    ocalls = {call.id: call for call in calls if call.function.synchronises}
    sleeps = [call for call in ocalls.values() if call.name in SLEEPS]
    wakes = [call for call in ocalls.values() if call.name in _WAKES]
    given = {ocalls[a]: ocalls[b] for a, b in trace.wakers.items() if a in ocalls and b in ocalls}
    wakers = given or dict(_pairs(trace, sleeps, wakes))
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
        for name in _named(trace, sleep, SLEEPS[sleep.name]):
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
