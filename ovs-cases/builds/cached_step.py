"""Runs the steps of the build. Each is cached in a directory named after a hash of its inputs."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.paths import cache_dir

# Build commands do not inherit these variables. LD_PRELOAD would load the tracer into every
# compiler, and the others would change the build without changing its cache key.
_NOT_INHERITED = frozenset(
    {"LD_PRELOAD", "MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CFLAGS", "CPPFLAGS", "LDFLAGS", "LIBS"}
)
_LOG_TAIL_LINES = 15


class BuildError(CallfoldError):
    """A build command has failed. `output` is the whole of its log."""

    def __init__(self, what: str, log: Path) -> None:
        self.output = log.read_text(errors="replace")
        tail = self.output.splitlines()[-_LOG_TAIL_LINES:]
        super().__init__("\n".join([f"{what} failed; {log} ends with:", *tail]))


def steps_folder() -> Path:
    return cache_dir().resolve() / "ovs"


def digest(parts: Iterable[str | Path]) -> str:
    """Returns a short hash of `parts`. A Path contributes its file's content, and not its name."""
    total = hashlib.sha256()
    for part in parts:
        data = part.read_bytes() if isinstance(part, Path) else os.fsencode(part)
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:12]


def cached_step(name: str, key: str, fill: Callable[[Path], None]) -> Path:
    """Returns the step's directory, building it first unless an earlier build completed.

    `fill` does the building, and is given the directory empty.
    """
    directory = steps_folder() / f"{name}-{key}"
    if any(character.isspace() for character in str(directory)):
        raise CallfoldError(
            f"Open vSwitch cannot be built under a path with spaces ({directory.parent}): "
            "set CALLFOLD_CACHE to another directory"
        )

    def fill_afresh() -> None:
        if directory.exists():
            shutil.rmtree(directory)
        directory.mkdir()
        fill(directory)

    once(directory, "complete", fill_afresh)
    return directory


def once(directory: Path, label: str, work: Callable[[], None]) -> None:
    """Does `work` unless it has succeeded for `directory` before, in this or another process."""
    stamp = directory / f".{label}"
    try:
        if stamp.exists():
            return
        directory.parent.mkdir(parents=True, exist_ok=True)
        with directory.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not stamp.exists():
                work()
                stamp.touch()
    except OSError as error:
        raise CallfoldError(f"cannot build in {directory}: {error}") from error


def run(what: str, command: Sequence[str | Path], cwd: Path, log: Path) -> None:
    """Runs a build command with its output appended to `log`. `what` names it in an error."""
    if shutil.which(command[0]) is None:
        raise CallfoldError(f"{what} needs `{command[0]}`, which is not installed")
    environment = {k: v for k, v in os.environ.items() if k not in _NOT_INHERITED}
    with log.open("ab") as output:
        status = subprocess.call(
            command,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    if status:
        raise BuildError(what, log)


def make(what: str, arguments: Sequence[str | Path], cwd: Path, log: Path) -> None:
    """Runs make on every core that this process may use."""
    run(what, ["make", f"-j{len(os.sched_getaffinity(0))}", *arguments], cwd, log)
