"""Finds which threads sleep in the SDK's synchronisation OCalls, and which threads wake them.

The arguments of those OCalls name a thread by an address in the enclave, which pairs each sleep
with its wake-up. A wake-up may come before its sleep begins.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

import numpy as np

from callfold.store import Call, Thread, Trace
from callfold.store.trace.call_table import NONE

# For each OCall that sleeps, the index of the parameter that names the sleeping thread.
SLEEPS = {
    "sgx_thread_wait_untrusted_event_ocall": 0,
    "sgx_thread_setwait_untrusted_events_ocall": 1,
    "pthread_wait_timeout_ocall": 0,
    "u_thread_wait_event_ocall": 1,
    "u_thread_setwait_events_ocall": 2,
}
# For each OCall that wakes, the index of the parameter that names the thread or threads to wake.
_WAKES = {
    "sgx_thread_set_untrusted_event_ocall": 0,
    "sgx_thread_setwait_untrusted_events_ocall": 0,
    "sgx_thread_set_multiple_untrusted_events_ocall": 0,
    "pthread_wakeup_ocall": 0,
    "u_thread_set_event_ocall": 1,
    "u_thread_setwait_events_ocall": 1,
    "u_thread_set_multiple_events_ocall": 1,
}


class Party(NamedTuple):
    """A thread that sleeps or wakes another, with the ECall in which it does so."""

    thread: Thread
    ecall: str | None  # None if the trace does not hold the ECall


@dataclass(frozen=True)
class Waits:
    """All the sleeps that have the same sleeper and the same waker."""

    sleeper: Party
    waker: Party | None  # None if the trace shows no wake-up
    count: int
    unfinished: int
    median_ns: int | None
    total_ns: int


def find_waits(trace: Trace, most: int | None) -> list[Waits]:
    """Returns the waits, ordered by their unfinished sleeps and then by their total time.

    With `most`, only the first so many synchronisation OCalls are read.
    """
    table = trace.table
    own = np.flatnonzero(table.where(lambda function: function.synchronises))[:most]
    parents = table.parent[own]
    calls = table.at(np.union1d(own, parents[parents != NONE]))
    ocalls = {call.id: call for call in calls if call.function.synchronises}
    sleeps = [call for call in ocalls.values() if call.name in SLEEPS]
    wakes = [call for call in ocalls.values() if call.name in _WAKES]
    # An imported trace already says which OCall woke which.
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
    """Pairs each sleep with the last wake-up for its thread that no earlier sleep used up."""
    pending: dict[object, deque[Call]] = defaultdict(deque)
    for wake in wakes:
        for address in _thread_addresses(trace, wake, _WAKES[wake.name]):
            pending[wake.function.enclave, address].append(wake)
    for sleep in sleeps:
        for address in _thread_addresses(trace, sleep, SLEEPS[sleep.name]):
            queue, last = pending[sleep.function.enclave, address], None
            while queue and sleep.duration is not None and queue[0].start <= sleep.end:
                last = queue.popleft()
            if last:
                yield sleep, last


def _thread_addresses(trace: Trace, call: Call, index: int) -> list[int]:
    if index >= len(call.parameters) or not call.arguments:
        return []
    parameter = call.parameters[index]
    if parameter.buffer is None:
        return [parameter.bits(call.arguments)]
    elements = trace.elements(call, parameter, after=False)
    return [address for address in elements.known if address] if elements else []
