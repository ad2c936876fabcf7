"""Runs a program with the tracer preloaded, and follows whatever it leaves running."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.processes import adopt_orphans
from callfold.tracer.binary import Binary
from callfold.tracer.target import Target, preloading

_GRACE_SECONDS = 2.0
_MENTION_SECONDS = 0.5


class Launch(Target):
    def __init__(self, command: Sequence[str], note: Callable[[str], None]) -> None:
        self.name = command[0]
        self.command = command
        self._note = note
        self._program: subprocess.Popen[bytes] | None = None
        self._others: set[int] = set()
        self._give_up_at = self._mention_at = float("inf")

    def start(self, token: str, segment: str) -> None:
        self._others = _children()
        adopt_orphans(True)
        environment = os.environ | preloading() | {"CALLFOLD_SESSION": f"{token}:{segment}"}
        try:
            # It gets every descriptor that it would have got without us.
            self._program = subprocess.Popen(self.command, env=environment, close_fds=False)
        except OSError as error:
            raise CallfoldError(f"cannot run {self.name}: {error.strerror}") from error

    def poll(self, signals: Sequence[int]) -> bool:
        assert self._program
        now = time.monotonic()
        for number in signals:
            # A terminal sends Ctrl-C to the program too; other signals came to us alone.
            if number != signal.SIGINT:
                self._program.send_signal(number)
            self._give_up_at = min(self._give_up_at, now + _GRACE_SECONDS)
        code = self._program.poll()
        orphans = _children() - self._others - {self._program.pid}
        orphans = {pid for pid in orphans if not os.waitpid(pid, os.WNOHANG)[0]}
        if code is None:
            return now < self._give_up_at
        if self.status is None:
            self.status = code if code >= 0 else 128 - code
            self._mention_at = now + _MENTION_SECONDS
        if orphans and now > self._mention_at:
            pids = ", ".join(map(str, sorted(orphans)))
            self._note(f"still recording what {self.name} left running (pid {pids}); Ctrl-C stops")
            self._mention_at = float("inf")
        # Asked again: a daemon that forks twice may have just handed us another orphan.
        return self._give_up_at == float("inf") and bool(_children() - self._others)

    def stop(self) -> None:
        adopt_orphans(False)
        if self._program and self._program.returncode is None:
            self._note(f"stopped recording; process {self._program.pid} runs on")
            self._program.returncode = 0  # no longer ours to wait for

    def why_no_calls(self, *, joined: bool) -> str:
        program = Binary.open(shutil.which(self.name) or "")
        if program and "sgx_ecall" in program.addresses:
            return "its uRTS is linked statically, where no tracer can get in front of it"
        if not joined:
            return "the tracer was not loaded, as happens with a static or setuid program"
        return "it could not create its enclave, never called it, or reaches its uRTS through dlsym"


def _children() -> set[int]:
    """Of the main thread, which is where orphans go. The other thread's are its own business."""
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    if listing.exists():
        return set(map(int, listing.read_text().split()))
    # Not every kernel has that list.
    stats = {int(path.parent.name): _read(path) for path in Path("/proc").glob("[0-9]*/stat")}
    ours = [str(os.getpid())]
    return {pid for pid, text in stats.items() if text.rpartition(")")[2].split()[1:2] == ours}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""  # it has just gone
