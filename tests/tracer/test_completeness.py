"""A command's trace is complete by default, and what any trace lacks is counted once."""

import os
from collections import Counter

from helpers.hosts import CALLS, EDL
from helpers.support import (
    CHILD_KEEPS_ENCLAVE,
    callfold,
    callfold_json,
    needs_simulator,
    not_sanitized,
)

FAST = os.environ | {"CALLFOLD_SIM_CYCLES": "0"}


def test_six_hundred_threads_at_once_lose_nothing(hosts, trace_path):
    trace, _ = hosts.record(trace_path, hosts.app, "many_threads")
    assert (len({call.thread for call in trace.calls}), trace.lost) == (600, 0)


@not_sanitized  # a sanitizer has handlers of its own for a fork
def test_a_child_that_bypasses_fork_handlers_gets_its_own_ring(hosts, trace_path):
    trace, _ = hosts.record(trace_path, hosts.app, "forks_raw", status=None)
    by_process = Counter(call.thread.pid for call in trace.calls)
    assert (list(by_process.values()), trace.lost) == (
        [2 * CALLS, CALLS if CHILD_KEEPS_ENCLAVE else 1],
        0,
    )


@not_sanitized  # it delivers signals later
@needs_simulator  # on Intel's SDK, a handler that interrupts the enclave has no usable TLS
def test_a_jump_out_of_a_signal_handler_costs_no_later_call(hosts, trace_path):
    trace, _ = hosts.record(trace_path, hosts.app, "jumps_out_of_handlers")
    assert (sum(call.name != "digest" for call in trace.calls), trace.lost) == (CALLS, 0)


def test_large_payloads_all_arrive_and_can_be_replayed(hosts, trace_path):
    trace, _ = hosts.record(
        trace_path, hosts.app, "large_buffers", options=["--payloads"], env=FAST
    )
    payloads = [call.contents(call.parameters[0], after=False).payload for call in trace.calls]
    assert payloads == [bytes([n + 1]) * (1 << 20) for n in range(60)]
    assert (trace.lost, trace.partial) == (0, [])
    replayed = callfold_json("replay", trace_path, hosts.plan, "--rounds", 1, "--total")
    assert replayed["calls_compared"] == 60


def test_a_call_that_lacks_a_buffer_is_not_also_counted_as_lost(hosts, trace_path):
    options = ["--edl", EDL, "--payloads", "--lossy", "-o", trace_path]
    said = callfold("record", *options, "--", hosts.app, "large_buffers", env=FAST).stderr
    report = callfold_json("report", trace_path)
    assert report["transitions"] + report["lost"] == 60
    assert ("lack a buffer" in said) == any("a buffer" in caveat for caveat in report["partial"])
