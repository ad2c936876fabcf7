"""Threads, processes and enclaves that come and go."""

import os
import signal
from collections import Counter

import pytest

from callfold.store import read_trace
from helpers.support import CHILD_KEEPS_ENCLAVE, callfold_json, facts, needs_simulator


@pytest.mark.parametrize(
    ("case", "number"), [("killed", signal.SIGKILL), ("crashed", signal.SIGABRT)]
)
def test_a_dying_program_leaves_every_call_and_the_one_in_flight(recorded, case, number):
    run = recorded(case, status=128 + number)
    assert run.counts["tick"] == 1000
    assert [call.name for call in run.trace.calls if call.duration is None] == [
        "visit",
        "host_visit",
    ]


def test_a_daemon_is_followed_after_it_detaches(recorded):
    by_process = Counter(call.thread.pid for call in recorded("daemonize").named("tick"))
    assert list(by_process.values()) == [1, 5]


def test_forked_workers_share_an_enclave_id_and_then_make_their_own(recorded):
    ticks = recorded("forked_workers").named("tick")
    first = ticks[0].function.enclave
    inherited = [call for call in ticks if call.function.enclave is first]
    statuses = {0: 5} if CHILD_KEEPS_ENCLAVE else {0: 2, 4: 3}
    assert Counter(call.status for call in inherited) == statuses
    assert len({call.thread.pid for call in inherited}) == 4
    assert sorted(Counter(call.function.enclave for call in ticks).values()) == [2, 2, 2, 5]


def test_exec_is_followed(recorded):
    assert list(
        Counter(c.function.enclave for c in recorded("executes").named("tick")).values()
    ) == [3, 20]


def test_more_threads_than_rings_one_after_another(recorded):
    run = recorded("thread_churn", options=["--lossless"])
    assert len({call.thread for call in run.named("tick")}) == run.counts["tick"] == 600


def test_main_returns_while_workers_spin(recorded):
    # Intel's uRTS unmaps the enclave under them at exit, and often crashes, traced or not.
    run = recorded("leaves_workers_spinning", status=None if os.environ.get("SGX_SDK") else 0)
    assert len({call.thread for call in run.trace.calls}) > 1
    assert sum(call.duration is None for call in run.trace.calls) <= 2


def test_calls_that_find_no_tcs_stay_out_of_the_latencies(recorded, trace_path):
    assert Counter(call.status for call in recorded("out_of_tcs").named("tick")) == {
        0: 1,
        0x1003: 9,
    }
    (tick,) = [row for row in callfold_json("report", trace_path)["calls"] if row["name"] == "tick"]
    assert (tick["count"], tick["failed"]) == (10, 9)
    assert tick["median_ns"] == tick["max_ns"] == tick["total_ns"]


def test_an_enclave_destroyed_during_another_threads_call(recorded, hazards):
    run = recorded("destroyed_in_a_call")
    assert run.named("visit")[0].status == facts(hazards.run("destroyed_in_a_call"))["status"] == 4


def test_every_way_to_create_an_enclave(recorded, hazards):
    run = recorded("every_way_to_create", hazards.enclave)
    ticks = Counter(call.function.enclave for call in run.named("tick"))
    assert [(enclave.path, n) for enclave, n in ticks.items()] == [
        (str(hazards.enclave), 1),
        (str(hazards.enclave), 2),
        ("", 3),
    ]


def test_longjmp_out_of_an_ocall(recorded):
    run = recorded("jumps_out")
    assert [call.name for call in run.trace.calls if call.duration is None] == [
        "visit",
        "host_visit",
    ]
    assert [call.parent for call in run.named("tick")] == [None] * 3


def test_an_exception_inside_an_ocall(programs, trace_path):
    assert facts(programs("throwing").record(trace_path).stdout) == {"first": 2, "second": 42}
    calls = read_trace(trace_path).calls
    assert [call.result for call in calls] == [2, 2, 42, 42]
    assert calls[0].stack.frames[-2].function.startswith("quiz::Host::put(int)")


@needs_simulator  # Intel's uRTS does not let an exception pass
def test_an_exception_through_an_ocall(programs, trace_path):
    done = programs("throwing").record(trace_path, "through")
    assert facts(done.stdout) == {"caught": 1, "second": 42}
    calls = read_trace(trace_path).calls
    assert [call.result for call in calls] == [None, None, 42, 42]
    assert calls[2].parent is None


def test_a_signal_handler_that_runs_inside_an_ecall(recorded):
    assert [call.status for call in recorded("signal_in_an_ecall").named("spin")] == [0]


def test_a_signal_handler_that_makes_an_ecall_inside_an_ocall(recorded):
    (tick,) = recorded("signal_in_an_ocall").named("tick")
    assert (tick.parent.name, tick.status) == ("host_visit", 0)


@needs_simulator  # on Intel's, a handler that interrupts the enclave has no usable TLS
def test_every_ecall_in_a_storm_of_signals_is_recorded_or_counted(recorded):
    run = recorded("signal_storm", options=["--lossless"])
    assert run.counts["tick"] + run.trace.lost == facts(run.stdout)["tick"]
    assert all(call.duration is not None for call in run.trace.calls)
