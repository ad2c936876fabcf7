"""Recording working sets, on a program that touches a known number of pages."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from callfold.analyzer.metrics.working_sets import working_sets
from callfold.store import read_trace
from callfold.tracer.targets.target import preloading
from helpers.hosts import serving
from helpers.support import (
    CALLFOLD,
    CHILD_KEEPS_ENCLAVE,
    callfold,
    callfold_json,
    facts,
    has_calls,
    needs_sdk,
    not_sanitized,
    wait_until,
)

pytestmark = [
    not_sanitized,  # its runtime touches pages of its own
    pytest.mark.skipif(
        os.environ.get("SGX_MODE") == "HW", reason="the kernel does not count EPC pages"
    ),
]
MIB = 1 << 20
ONE_WINDOW = ("--working-set", "--window", "1000")  # No figure then depends on the machine's speed.


@pytest.fixture(scope="module")
def paging(programs):
    return programs("paging")


def peaks(trace_path):
    return [one.peak.touched_bytes for one in working_sets(read_trace(trace_path).memory.samples)]


def about(*mebibytes):
    return pytest.approx([each * MIB for each in mebibytes], rel=0.1)


def record_under(wrapper, paging, trace_path, *case):
    """The wrapper runs both the recorder and the program."""
    command = [*wrapper, *CALLFOLD, "record", "-o", trace_path, *ONE_WINDOW, "--", paging.app]
    return subprocess.run([*command, *case], capture_output=True, text=True, check=True)


@pytest.fixture
def unprivileged():
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        pytest.skip("needs setpriv, to give up root's capabilities")
    return ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


@pytest.mark.parametrize("mebibytes", [1, 8, 40])
@pytest.mark.parametrize("case", ["once", "destroyed"])
def test_the_peak_is_within_a_tenth_of_the_known_one(paging, trace_path, case, mebibytes):
    paging.record(trace_path, case, mebibytes << 10, options=ONE_WINDOW)
    assert peaks(trace_path) == about(mebibytes)


def test_it_needs_no_privilege(paging, trace_path, unprivileged):
    record_under(unprivileged, paging, trace_path, "once", "8192")
    assert peaks(trace_path) == about(8)


@pytest.mark.parametrize(
    ("case", "together"), [("two_enclaves", 12), ("in_turn", 8), ("own_in_child", 12)]
)
def test_each_enclave_has_its_own(paging, trace_path, case, together):
    paging.record(trace_path, case, 4096, options=ONE_WINDOW)
    assert peaks(trace_path) == about(8, 4)
    assert [callfold_json("report", trace_path)["working_set"]["peak_bytes"]] == about(together)


@pytest.mark.skipif(not CHILD_KEEPS_ENCLAVE, reason="Intel's simulation loses it in a child")
def test_a_child_that_shares_the_enclave_is_measured_apart(paging, trace_path):
    paging.record(trace_path, "shared_with_child", 4096, options=ONE_WINDOW)
    assert peaks(trace_path) == about(8, 4)
    assert [callfold_json("report", trace_path)["working_set"]["peak_bytes"]] == about(8)
    assert "measured apart" in callfold("report", trace_path).stdout


def test_a_process_in_a_namespace_of_its_own_is_found(paging, trace_path):
    unshare = ["unshare", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs the right to make a pid namespace")
    callfold("record", "-o", trace_path, *ONE_WINDOW, "--", *unshare, paging.app, "once", 8192)
    assert peaks(trace_path) == about(8)


@needs_sdk
def test_huge_pages_make_it_an_upper_bound(paging, trace_path):
    if not facts(paging.record(trace_path, "huge", options=ONE_WINDOW).stdout)["collapsed"]:
        pytest.skip("the kernel made no huge page")
    assert callfold_json("report", trace_path)["working_set"]["enclaves"][0]["upper_bound"]


def running(paging, kibibytes, environment=()):
    return serving(paging.app, "serve", kibibytes, environment=environment, prints=None)


@contextmanager
def attached(process, trace_path, *options):
    command = [*CALLFOLD, "record", "-o", trace_path, "-p", str(process.pid), "--timeout", "60"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE) as recorder:
        try:
            assert b"recording" in recorder.stderr.readline()
            wait_until(lambda: has_calls(trace_path))
            yield recorder
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate(timeout=60)


def let_it_work(process):
    """Waits by the processor time that it gets, so that a busy machine changes nothing."""

    def ticks():
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    enough = ticks() + 40
    wait_until(lambda: ticks() >= enough)


@pytest.mark.parametrize("environment", [{}, preloading()], ids=["injected", "dormant"])
def test_hot_pages_of_a_running_process_are_followed_over_time(paging, trace_path, environment):
    """So few pages all fit the TLB, where using them leaves no mark unless it is flushed."""
    options = ("--working-set", "--window", "0.02")
    with running(paging, 2048, environment) as process, attached(process, trace_path, *options):
        let_it_work(process)
        process.stdin.write("\n")
        let_it_work(process)
    sizes = [sample.touched_bytes for sample in read_trace(trace_path).memory.samples]
    known = [round(size / MIB) for size in sizes if [size] in (about(1), about(2))]
    assert (max(known[:3]), max(known[-3:])) == (2, 1)
    # A window in which the process hardly ran holds only a part of a sweep.
    assert len(known) >= 0.8 * sum(size > 0 for size in sizes)


def test_a_flight_recorder_keeps_only_the_latest_samples(paging, trace_path):
    options = ("--working-set", "--window", "0.02", "--last", "0.1")
    with running(paging, 2048) as process, attached(process, trace_path, *options):
        let_it_work(process)
        process.stdin.write("\n")
        let_it_work(process)
    assert peaks(trace_path) == about(1)


def test_the_child_of_a_running_process_is_not_taken_for_its_parent(paging, trace_path):
    with running(paging, 2048) as process, attached(process, trace_path, *ONE_WINDOW):
        process.stdin.write("f")
        assert process.stdout.readline() == "forked\n"
    child, parent = working_sets(read_trace(trace_path).memory.samples)
    assert (peaks(trace_path), parent.pid) == (about(4, 2), process.pid)
    assert child.pid != process.pid


def test_a_killed_recorder_leaves_the_program_to_end_well(paging, trace_path):
    with running(paging, 2048) as process, attached(process, trace_path, *ONE_WINDOW) as recorder:
        recorder.kill()
    assert process.returncode == 0


def test_a_process_that_may_not_be_read_gets_a_reason(paging, trace_path, unprivileged):
    done = record_under(unprivileged, paging, trace_path, "undumpable", "8192")
    assert "may not read the process's memory" in done.stderr
    assert "may not read the process's memory" in callfold("report", trace_path).stdout
    assert peaks(trace_path) == []


def test_any_other_urts_gets_a_reason_and_no_figure(paging, trace_path, tmp_path):
    """A copy of the uRTS under the name of the one for hardware stands in for that."""
    with running(paging, 4) as process:
        maps = Path(f"/proc/{process.pid}/maps").read_text().split()
    urts = next(word for word in maps if "_urts" in Path(word).name)
    stand_in = shutil.copy(urts, tmp_path / "libsgx_urts.so")
    script = 'LD_PRELOAD="$LD_PRELOAD:$1" LD_LIBRARY_PATH="$2" exec "$3" once 8192'
    command = ["sh", "-c", script, "sh", stand_in, Path(urts).parent, paging.app]
    callfold("record", "-o", trace_path, *ONE_WINDOW, "--", *command)
    found = callfold_json("report", trace_path)["working_set"]
    assert (found["peak_bytes"], found["exceeds_epc"], found["enclaves"]) == (None, None, [])
    assert "on hardware the kernel does not say" in found["unmeasured"][0]


def test_nothing_is_sampled_or_counted_unless_it_is_asked_for(paging, trace_path):
    paging.record(trace_path, "faults")
    report = callfold_json("report", trace_path)
    assert (report["working_set"], report["exits"], read_trace(trace_path).exits) == (
        None,
        None,
        {},
    )


@pytest.mark.parametrize(
    "options", [["--window", "1"], *(["--working-set", "--window", bad] for bad in ("0", "nan"))]
)
def test_a_bad_window_is_refused(options, trace_path):
    done = callfold("record", "-o", trace_path, *options, "--", "true", status=2)
    assert "--window" in done.stderr
