"""Runs a workload of the user's on the plain and the patched switch, and compares the runs."""

import re
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from callfold.errors import CallfoldError
from callfold.ovs.builds.switch_build import SwitchBuild
from callfold.ovs.control.user_workload import UserWorkload
from callfold.ovs.switch import Switch
from callfold.toolchain import select_backend

# These parts of ovs-ofctl's and ovs-appctl's output tell the time, so no two runs have them alike.
_AGES = re.compile(r"\b(duration=|used:)[\d.]+s|,? (idle|hard)_age=\d+")
_ANY_VERSION = "--protocols=" + ",".join(f"OpenFlow1{minor}" for minor in range(6))
_LAST_LINES = 10


@dataclass(frozen=True)
class WorkloadRun:
    """One run on a new switch. The counts cover all threads, until postponed work is done."""

    transitions: int
    crossings: int
    elapsed_ns: int
    """From the workload's start to its end."""
    cpu_ns: int
    """The switch's own, a worker's included."""
    output: list[str]
    """The workload's standard output, and then its standard error."""
    flows: list[str]
    """The flows of every bridge at the end, sorted."""


@dataclass(frozen=True)
class Agreement:
    """Whether the patched switch gave the lines that the plain one gave."""

    verdict: Literal["same", "different", "unknown"]
    """It is unknown if the plain switch's own runs have too little in common."""
    lines: int = 0
    """How many were compared."""
    varying: int = 0
    """How many were left out, because they vary among the plain switch's runs."""
    plain: str | None = None
    patched: str | None = None
    """The first pair that differs. None stands for a line that is not there."""


@dataclass(frozen=True)
class Comparison:
    backend: str
    plain: list[WorkloadRun]
    patched: list[WorkloadRun]

    @property
    def output(self) -> Agreement:
        return agreement(*([run.output for run in runs] for runs in (self.plain, self.patched)))

    @property
    def flows(self) -> Agreement:
        return agreement(*([run.flows for run in runs] for runs in (self.plain, self.patched)))


def compare_switches(
    builds: Mapping[str, SwitchBuild],
    workload: UserWorkload,
    n_runs: int,
    progress: Callable[[str], None],
) -> Comparison:
    """`builds` has the "plain" and the "patched" switch, each with the counter of crossings."""
    runs: dict[str, list[WorkloadRun]] = {name: [] for name in builds}
    folder = Path(tempfile.mkdtemp(prefix="callfold-ovs-"))
    for number in range(n_runs):
        progress(f"run {number + 1} of {n_runs}")
        # The switches take turns at going first, so that a drift in speed affects them alike.
        for name in sorted(builds, reverse=number % 2 == 0):
            # Every run has the same directory, since the workload may print its name.
            with Switch(builds[name], folder) as switch:
                backend = switch.appctl("crossings/backend").strip() or select_backend().name
                runs[name].append(_measure(switch, name, workload))
            shutil.rmtree(folder)
    return Comparison(backend, runs["plain"], runs["patched"])


def agreement(plain: Sequence[list[str]], patched: Sequence[list[str]]) -> Agreement:
    """Compares each patched run with the plain runs, in the lines on which those all agree."""
    first = plain[0]
    varying = {n for run in plain for n, (a, b) in enumerate(zip_longest(first, run)) if a != b}
    if any(len(run) != len(first) for run in plain) or 0 < len(varying) == len(first):
        return Agreement("unknown", varying=len(varying))
    compared = len(first) - len(varying)
    for run in patched:
        for n, (expected, found) in enumerate(zip_longest(first, run)):
            if expected != found and (n not in varying or found is None):
                return Agreement("different", compared, len(varying), expected, found)
    return Agreement("same", compared, len(varying))


def _measure(switch: Switch, name: str, workload: UserWorkload) -> WorkloadRun:
    before = _totals(switch)
    # Files, unlike pipes, do not keep us waiting for a child that the workload leaves behind.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.monotonic_ns()
        status = workload.run(switch, output, errors)
        elapsed_ns = time.monotonic_ns() - start
        lines = []
        for file in (output, errors):
            file.seek(0)
            lines += file.read().decode(errors="backslashreplace").splitlines()
    if switch.pid is None:
        raise CallfoldError(f"the {name} switch ended during the workload: see {switch.log}")
    if status:
        problem = f"the workload failed on the {name} switch, with exit status {status}"
        log = f"The switch's log is {switch.log}"
        raise CallfoldError("\n".join([problem, *lines[-_LAST_LINES:], log]))
    crossings, cpu_ns, transitions = (a - b for a, b in zip(_totals(switch), before, strict=True))
    timeless = [_AGES.sub(r"\1", line) for line in lines]
    return WorkloadRun(transitions, crossings, elapsed_ns, cpu_ns, timeless, _flows(switch))


def _totals(switch: Switch) -> list[int]:
    switch.drain()
    return list(map(int, switch.appctl("crossings/show").split()))


def _flows(switch: Switch) -> list[str]:
    options = (_ANY_VERSION, "--no-names", "--no-stats")
    return sorted(
        f"{bridge}: {flow.strip()}"
        for bridge in switch.vsctl("--real", "list-br").splitlines()
        for flow in switch.ofctl(*options, "dump-flows", bridge).splitlines()
    )
