"""What a program does on one input: its output, the files that it writes, and its exit status."""

import shutil
import signal
import sys
import time
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

_HERE = Path(__file__).parent
_HANG_SECONDS = 10  # most programs take a tenth of one
_SLOWDOWN = 20  # a busy machine may make a run so much slower than the last, without a hang
_SIGNAL_NAMES = {128 + each: each.name for each in signal.Signals}  # by the shell's exit status
# The simulator's full cost matters only to the trace, whose times decide what is worth folding.
_QUICK_CROSSINGS = {"CALLFOLD_SIM_CYCLES": "2000"}


@dataclass(frozen=True)
class Behaviour:
    status: int
    output: bytes
    files: dict[str, bytes]
    ecalls: int | None = field(compare=False)  # those that reached the uRTS, if they were counted
    seconds: float = field(compare=False)
    summary: str = field(compare=False)  # the standard error stream, on which `run` reports

    @property
    def signal(self):
        """The name of the one that ended it, if any. SIGKILL comes from the time limit."""
        return _SIGNAL_NAMES.get(self.status)

    @property
    def ending(self):
        return self.signal or f"exit status {self.status}"

    def difference_from(self, plain):
        """The kind of difference, and the first place where it shows."""
        if self.signal == "SIGKILL":
            return "hang", f"still running after {self.seconds:.0f} s"
        statuses = f"{self.ending} instead of {plain.ending}"
        if self.signal and self.signal != plain.signal:
            return "crash", statuses
        if self.output != plain.output:
            return "output", _first_difference(self.output, plain.output)
        for name in sorted(self.files | plain.files):
            if self.files.get(name) != plain.files.get(name):
                texts = self.files.get(name, b"no file"), plain.files.get(name, b"no file")
                return "files", f"{name}, {_first_difference(*texts)}"
        return "status", statuses


def launcher(build, output, usual_seconds):
    """The command that runs the program of this build."""
    limit = _HANG_SECONDS + round(_SLOWDOWN * usual_seconds)
    return ["sh", _HERE / "launch.sh", limit, output, build / "app", build]


def observe(commands, name, build, variables, *, plan=None, counts=False, usual_seconds=2):
    """Runs the program in `runs/NAME`, under `callfold run` if there is a plan."""
    folder = commands.folder / "runs" / name
    shutil.rmtree(folder, ignore_errors=True)
    (cwd := folder / "files").mkdir(parents=True)
    output, count = folder / "output", folder / "ecalls"
    output.touch()
    variables = variables | _QUICK_CROSSINGS
    if counts:
        count.write_bytes(bytes(8))
        variables |= {"ECALL_COUNTER": str(_counter(commands)), "ECALL_COUNT_FILE": str(count)}
    command, start = launcher(build, output, usual_seconds), time.monotonic()
    if plan:
        done = commands.callfold("run", plan, "--", *command, cwd=cwd, variables=variables)
    else:
        done = commands.other(*command, cwd=cwd, variables=variables)
    files = {path.name: path.read_bytes() for path in cwd.iterdir()}
    ecalls = int.from_bytes(count.read_bytes(), sys.byteorder) if counts else None
    seconds = time.monotonic() - start
    return Behaviour(done.returncode, output.read_bytes(), files, ecalls, seconds, done.stderr)


def _counter(commands):
    library = commands.folder / "count_ecalls.so"
    if not library.exists():
        source = _HERE / "count_ecalls.c"
        commands.other("cc", "-shared", "-fPIC", source, "-ldl", "-o", library).check_returncode()
    return library


def _first_difference(got, wanted):
    lines = zip_longest(got.split(b"\n"), wanted.split(b"\n"), fillvalue=b"")
    for number, pair in enumerate(lines, 1):
        if pair[0] != pair[1]:
            seen, expected = (line.decode(errors="replace") for line in pair)
            return f"line {number} is {seen!r} instead of {expected!r}"
    return "the last line end differs"
