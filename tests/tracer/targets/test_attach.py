"""Recording a process that is already running."""

import os
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from callfold.store import read_trace
from callfold.tracer.elf.binary import Binary
from callfold.tracer.interface.bridges import ocall_tables
from callfold.tracer.process.maps import loaded_modules
from callfold.tracer.targets.target import preloading
from helpers.hosts import serving
from helpers.support import CALLFOLD, attach_repeatedly, callfold, has_calls, wait_until

DORMANT = preloading()


@pytest.fixture(scope="module")
def target(programs):
    return programs("target")


def running(target, mode, environment=()):
    """The program checks its own results, and reports them by its exit status."""
    return serving(target.app, mode, environment=environment, prints=None)


def hooked_memory(target, pid):
    """What attaching changes: `sgx_ecall`'s slot, the OCall table, and their pages' protection."""
    binary, bias = Binary.open(target.app), loaded_modules(pid)[0].bias
    (slot,) = [address for address, name in binary.imports.items() if name == "sgx_ecall"]
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        words = [
            os.pread(memory.fileno(), 8, bias + a) for a in (slot, min(ocall_tables(binary)) + 8)
        ]
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return words, [line.split()[:2] for line in maps if line.endswith(str(target.app))]


def threads_with_ocalls(growing_trace):
    with closing(sqlite3.connect(f"file:{growing_trace}?mode=ro", uri=True)) as db:
        return db.execute("SELECT count(DISTINCT thread) FROM calls WHERE parent").fetchone()[0]


@contextmanager
def recorder(pid, trace_path, options=("--last", "0.2")):
    command = [*CALLFOLD, "record", "-p", str(pid), "-o", trace_path, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "recording process" in process.stderr.readline()
            wait_until(lambda: has_calls(trace_path))
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)


@pytest.mark.parametrize("environment", [{}, DORMANT], ids=["injected", "dormant"])
def test_both_kinds_of_call_are_seen_with_arguments_and_stacks(target, trace_path, environment):
    with (
        running(target, "busy", environment) as process,
        recorder(process.pid, trace_path, ["--edl", target.edl, "--lossless"]) as attached,
    ):
        wait_until(lambda: threads_with_ocalls(trace_path) >= 2)
    assert attached.returncode == 0
    assert not Path(f"/dev/shm/callfold-{process.pid}").exists()

    trace = read_trace(trace_path)
    echoes = [call for call in trace.calls if call.name == "ocall_echo" and call.parent]
    assert trace.complete
    assert "attached to a running process" in trace.partial
    assert len({call.thread for call in trace.calls}) >= 2
    assert {call.result == call.parent.result for call in echoes if call.parent.duration} == {True}
    assert "make_calls" in [frame.function for frame in echoes[0].stack.frames]


@pytest.mark.parametrize("environment", [{}, DORMANT], ids=["injected", "dormant"])
def test_a_second_recorder_is_refused(target, trace_path, environment):
    with running(target, "busy", environment) as process, recorder(process.pid, trace_path):
        refused = callfold("record", "-p", process.pid, "-o", f"{trace_path}2", status=1)
    assert "already being recorded" in refused.stderr


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_every_patch_is_undone_even_if_the_recorder_is_killed(target, trace_path, ending):
    with running(target, "busy", {"LD_BIND_NOW": "1"}) as process:
        before = hooked_memory(target, process.pid)
        with recorder(process.pid, trace_path) as attached:
            during = hooked_memory(target, process.pid)
            attached.send_signal(ending)
        assert all(old != new for old, new in zip(before[0], during[0], strict=True))
        wait_until(lambda: hooked_memory(target, process.pid) == before)


@pytest.mark.parametrize("environment", [{}, DORMANT], ids=["injected", "dormant"])
def test_a_program_that_stays_in_one_ecall_shows_its_ocalls(target, trace_path, environment):
    with running(target, "only_ocalls", environment) as process, recorder(process.pid, trace_path):
        pass
    assert {(call.name, call.parent) for call in read_trace(trace_path).calls} == {
        ("ocall_echo", None)
    }


@pytest.mark.parametrize("mode", ["busy", "idle", "malloc", "inside"])
def test_attaching_again_and_again(target, tmp_path, mode):
    with running(target, mode) as process:
        calls = attach_repeatedly(process.pid, tmp_path)
        maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
    assert (calls > 0) == (mode != "idle")
    # A thread maps its ring apart from the rest of the session, so sessions are told by inode.
    sessions = {line.split()[4] for line in maps if "callfold-session" in line}
    assert len(sessions) <= 4, "each thread may hold on to one old session, and no more"


@pytest.mark.prompt_signals
def test_no_safe_point_is_a_timeout(target, trace_path):
    with running(target, "never_leaves") as process:
        done = callfold("record", "-p", process.pid, "--timeout", 0.3, "-o", trace_path, status=1)
    assert "safe point" in done.stderr
    assert not trace_path.exists()


def test_top_attaches(target):
    with running(target, "busy") as process:
        shown = callfold("top", "-p", process.pid, "--duration", 1.5, "--interval", 0.5).stdout
    assert {"ecall_sum", "ecall_echo", "ocall_echo"} <= set(shown.split())
