"""The tracer and the engine make only the system calls that the manual lists."""

import re
import shutil
import struct
import subprocess
from functools import cache

import pytest

from callfold.store import read_trace
from callfold.tracer.injector.seccomp import SYSTEM_CALLS, may_kill, may_read_filters
from callfold.tracer.targets.target import preloading
from helpers.hosts import CALLS, SUM, serving
from helpers.support import CALLFOLD, ROOT, callfold, needs_simulator, not_sanitized

pytestmark = not_sanitized  # a sanitizer makes calls of its own

# What the test's host needs for its threads, its child, its output and its end.
HOST = "clone clone3 exit exit_group futex madvise mmap mprotect munmap newfstatat poll rseq"
HOST += " rt_sigaction rt_sigprocmask set_robust_list wait4 write brk getrandom"
KILL, ALLOW, ERRNO = 0x80000000, 0x7FFF0000, 0x00050001


@cache
def numbers():
    command = ["cc", "-dM", "-E", "-include", "asm/unistd.h", "-x", "c", "/dev/null"]
    macros = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return {name: int(number) for name, number in re.findall(r"__NR_(\w+) (\d+)", macros)}


def listed_in(page):
    section = (ROOT / "docs" / page).read_text().partition("## System calls\n")[2]
    return set(re.search(r"```text\n(.*?)```", section, re.DOTALL)[1].split())


def allowing(page):
    return [numbers()[name] for name in listed_in(page) | set(HOST.split())]


def test_the_manual_lists_the_calls_that_attaching_checks_for():
    assert {name: numbers()[name] for name in listed_in("recording.md")} == SYSTEM_CALLS


def in_systemd_set(name):
    command = ["systemd-analyze", "syscall-filter", name]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n")
    for word in (line.strip() for line in lines[1:] if "#" not in line):
        yield from in_systemd_set(word) if word.startswith("@") else [word]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd's own list")
def test_systemds_usual_set_has_them_all():
    assert listed_in("recording.md") | listed_in("run.md") <= set(in_systemd_set("@system-service"))


@needs_simulator  # Intel's uRTS makes calls of its own
def test_recording_makes_no_other_call(hosts, trace_path):
    trace, printed = hosts.record(trace_path, hosts.app, "allows_only", *allowing("recording.md"))
    assert (printed, len(trace.calls)) == (SUM, 3 * CALLS)


@needs_simulator
@pytest.mark.parametrize("options", [[], ["--all"], ["--verify"]])
def test_folding_makes_no_other_call(hosts, options):
    command = [hosts.app, "allows_only", *allowing("run.md")]
    done = callfold("run", hosts.plan, *options, "--", *command)
    assert (done.stdout, "1,203 ECalls took" in done.stderr) == (SUM, True)


def attach(service, trace_path, *options, status=0):
    command = ["record", "-p", service.pid, "--duration", 1, "-o", trace_path, *options]
    return callfold(*command, status=status).stderr


@needs_simulator
@pytest.mark.parametrize("environment", [{}, preloading()], ids=["injected", "dormant"])
def test_attaching_makes_no_other_call(hosts, trace_path, environment):
    command = [hosts.app, "serves_allowing_only", *allowing("recording.md")]
    with serving(*command, environment=environment) as service:
        attach(service, trace_path, *([] if may_read_filters() else ["--trust-seccomp"]))
    assert "get" in {call.name for call in read_trace(trace_path).calls}


@pytest.mark.parametrize("environment", [{}, preloading()], ids=["injected", "dormant"])
@pytest.mark.parametrize("call", ["socket", "restart_syscall"])
def test_a_service_that_the_tracer_would_kill_is_left_alone(hosts, trace_path, environment, call):
    with serving(hosts.app, "serves_forbidding", numbers()[call], environment=environment) as it:
        said = attach(it, trace_path, status=1)
    assert (f"may kill it for {call}," if may_read_filters() else "cannot read") in said
    assert not trace_path.exists()


def test_a_filter_that_cannot_be_read_is_trusted_only_if_the_user_says_so(hosts, trace_path):
    without = ["setpriv", "--bounding-set", "-sys_admin"]
    is_root = subprocess.run([*without, "true"], capture_output=True, check=False).returncode == 0
    command = [*(without if is_root else []), *CALLFOLD, "record", "--duration", "1"]
    with serving(hosts.app, "serves_forbidding", numbers()["mincore"]) as service:
        command += ["-o", trace_path, "-p", str(service.pid)]
        refused = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (refused.returncode, "pass --trust-seccomp" in refused.stderr) == (1, True)
        subprocess.run([*command, "--trust-seccomp"], capture_output=True, check=True)
    assert read_trace(trace_path).calls


def program(*instructions):
    return b"".join(struct.pack("<HBBI", *each) for each in instructions)


def test_every_path_through_a_filter_is_followed():
    def by_argument(action):
        """For call 41 it goes by the first argument, and any other it allows."""
        number, first = (0x20, 0, 0, 0), (0x20, 0, 0, 16)
        tests = [number, (0x15, 0, 3, 41), first, (0x15, 1, 0, 1)]
        return program(*tests, (0x06, 0, 0, action), (0x06, 0, 0, ALLOW))

    assert [may_kill(by_argument(KILL), number) for number in (41, 42)] == [True, False]
    assert not may_kill(by_argument(ERRNO), 41)
    other_machines = program(
        (0x20, 0, 0, 4), (0x15, 1, 0, 0xC000003E), (6, 0, 0, 0), (6, 0, 0, ALLOW)
    )
    assert not may_kill(other_machines, 41)
