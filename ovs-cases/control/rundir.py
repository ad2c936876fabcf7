"""A switch's private run directory, and the daemons that belong to it."""

import fcntl
import os
import select
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from callfold.errors import CallfoldError

# The marker is a link to the Open vSwitch build whose tools talk to this switch. It also shows that
# callfold made the directory, so that a system switch's directory is never taken for ours.
_MARKER = "callfold-build"
_TOOLS = "bin"
_VARIABLE = "CALLFOLD_OVS_DIR"
_OVS_VARIABLES = ("OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR")
_GRACE_SECONDS = 20


def default_path() -> Path:
    """Returns the run directory that is used when no --dir is given."""
    if chosen := os.environ.get(_VARIABLE):
        return Path(chosen)
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    if runtime and os.access(runtime, os.W_OK):
        return Path(runtime, "callfold-ovs")
    return Path(tempfile.gettempdir(), f"callfold-ovs-{os.getuid()}")


class RunDirectory:
    """Holds a switch's database, sockets, pidfiles and logs."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def is_ours(self) -> bool:
        """Returns whether this user has started a switch here with callfold."""
        return os.path.islink(self.path / _MARKER) and self.path.stat().st_uid == os.getuid()

    def prepare(self) -> None:
        """Creates the directory, or checks that it is empty or ours, and makes it private."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.path.stat().st_uid != os.getuid():
                raise CallfoldError(f"{self.path} belongs to another user: choose another --dir")
            if not self.is_ours() and any(self.path.iterdir()):
                raise CallfoldError(
                    f"{self.path} is not empty, and not a run directory of callfold's: "
                    "choose another --dir"
                )
            self.path.chmod(0o700)
        except OSError as error:
            raise CallfoldError(f"cannot run a switch in {self.path}: {error.strerror}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from starting a switch in this prepared directory."""
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def claim(self, upstream: Path, tools: Path) -> None:
        """Marks a prepared directory as belonging to a switch built from `upstream`.

        `tools` is that build's folder with ovs-ofctl."""
        for name, target in ((_MARKER, upstream), (_TOOLS, tools)):
            (self.path / name).unlink(missing_ok=True)
            (self.path / name).symlink_to(target)

    @property
    def upstream(self) -> Path:
        return (self.path / _MARKER).readlink()

    def environment(self) -> dict[str, str]:
        """Returns this process's environment, with Open vSwitch's default paths pointing here."""
        return os.environ | dict.fromkeys(_OVS_VARIABLES, str(self.path))

    def script_variables(self) -> dict[str, str]:
        """Returns the variables that lead a script's ovs-ofctl and `callfold ovs` here."""
        path = os.pathsep.join([str(self.path / _TOOLS), os.environ.get("PATH", os.defpath)])
        return dict.fromkeys([*_OVS_VARIABLES, _VARIABLE], str(self.path)) | {"PATH": path}

    def pidfile(self, daemon: str) -> Path:
        return self.path / f"{daemon}.pid"

    def pid(self, daemon: str) -> int | None:
        """Returns the daemon's process id, if it is running.

        A pidfile outlives a crash, and its number may be reused, so the process must also have
        been started with this very pidfile.
        """
        try:
            if not self.is_ours():
                return None
            pid = int(self.pidfile(daemon).read_text())
            arguments = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
        except (OSError, ValueError):
            return None
        return pid if os.fsencode(f"--pidfile={self.pidfile(daemon)}") in arguments else None


class Process:
    """A running process, held by a pidfd so that a reused id cannot misdirect a signal."""

    def __init__(self, pid: int) -> None:
        self._fd = os.pidfd_open(pid)

    def end(self, *, asked: bool) -> None:
        """Ends the process by SIGTERM, or failing that by SIGKILL, and waits for it.

        If the process was already `asked` to exit, it first gets some time to do so by itself.
        """
        try:
            if asked and self._exits():
                return
            for number in (signal.SIGTERM, signal.SIGKILL):
                signal.pidfd_send_signal(self._fd, number)
                if self._exits():
                    return
        except ProcessLookupError:
            return
        finally:
            os.close(self._fd)

    def _exits(self) -> bool:
        return bool(select.select([self._fd], [], [], _GRACE_SECONDS)[0])
