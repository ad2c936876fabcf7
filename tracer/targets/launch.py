"""Runs a program with the tracer preloaded, and follows whatever it leaves running."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.handover import Handover
from callfold.processes import adopt_orphans, descendants, is_descendant, parents
from callfold.tracer.collector.collector import CollectorSummary
from callfold.tracer.process.access import inner_pid
from callfold.tracer.targets import why_no_calls
from callfold.tracer.targets.target import RecordingTarget, preloading

_GRACE_SECONDS = 2.0  # how long the program gets to end after a signal
_MENTION_SECONDS = 0.5  # how long orphans may outlive the program before the user is told
_FIRST_LOOK_SECONDS, _LONGEST_LOOK_SECONDS = 0.02, 2.0


class Launch(RecordingTarget):
    """A target that callfold starts."""

    def __init__(self, command: Sequence[str], note: Callable[[str], None]) -> None:
        self.name = command[0]
        self.command = command
        self.program = Path(command[0]).name
        self._note = note
        self._program: subprocess.Popen[bytes] | None = None
        self._earlier_children: set[int] = set()  # our children from before the program started
        self._give_up_at = self._mention_at = float("inf")
        self._handover: Handover | None = None
        self._has_seen_call, self._unreached = False, ""
        self._look_at, self._look_every = 0.0, _FIRST_LOOK_SECONDS

    def start(self, token: str, segment: str) -> None:
        self._earlier_children = _children()
        adopt_orphans(True)
        self._handover = Handover(segment, is_descendant)
        session = f"{token}:{segment} {self._handover.addresses}"
        environment = os.environ | preloading() | {"CALLFOLD_SESSION": session}
        try:
            # The program inherits every descriptor that it would have got without callfold.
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
        self._look_for_unreached(now)
        code = self._program.poll()
        orphans = _children() - self._earlier_children - {self._program.pid}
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
        # The children are listed again, since a daemon that forks twice may have just left us
        # another orphan.
        return self._give_up_at == float("inf") and bool(_children() - self._earlier_children)

    def stop(self) -> None:
        adopt_orphans(False)
        if self._handover:
            self._handover.close()
        if self._program and self._program.returncode is None:
            self._note(f"stopped recording; process {self._program.pid} runs on")
            self._program.returncode = 0  # no longer ours to wait for

    def locate(self, pid: int) -> int:
        self._has_seen_call = True
        if not is_descendant(pid):
            for ours in descendants():
                with suppress(OSError):
                    if inner_pid(ours) == pid:
                        return ours
        return pid

    def why_no_calls(self, summary: CollectorSummary) -> str:
        return why_no_calls.why_no_calls(self.command, self.status, summary, self._unreached)

    def _look_for_unreached(self, now: float) -> None:
        """Looks for a process that the tracer did not reach, at growing intervals until the first
        call. The cause can be seen only while that process runs."""
        if not self._has_seen_call and now >= self._look_at:
            self._unreached = why_no_calls.why_unreached(descendants()) or self._unreached
            self._look_at = now + self._look_every
            self._look_every = min(1.5 * self._look_every, _LONGEST_LOOK_SECONDS)


def _children() -> set[int]:
    """Returns the children of our main thread, which is the thread that adopts orphans."""
    listing = Path(f"/proc/self/task/{os.getpid()}/children")
    if listing.exists():
        return set(map(int, listing.read_text().split()))
    # Not every kernel has that list.
    return {pid for pid, parent in parents().items() if parent == os.getpid()}
