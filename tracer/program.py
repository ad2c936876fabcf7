"""Runs the traced program, and waits for it and for whatever it leaves running."""

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from callfold.errors import CallfoldError

_PR_SET_CHILD_SUBREAPER = 36
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_POLL_SECONDS = 0.01
_GRACE_SECONDS = 2.0


def run_program(
    command: Sequence[str],
    environment: dict[str, str],
    duration: float | None,
    note: Callable[[str], None],
) -> int | None:
    """The program's exit status as a shell gives it, or None if it was left running."""
    others = _children()
    received: list[int] = []
    with _adopting_orphans(), _catching_signals(received):
        try:
            # It gets every descriptor that it would have got without us.
            program = subprocess.Popen(command, env=environment, close_fds=False)
        except OSError as error:
            raise CallfoldError(f"cannot run {command[0]}: {error.strerror}") from error

        deadline = time.monotonic() + duration if duration else float("inf")
        while program.poll() is None and time.monotonic() < deadline:
            if received:
                # A terminal sends Ctrl-C to the program too; other signals came to us alone.
                if (number := received.pop()) != signal.SIGINT:
                    program.send_signal(number)
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            _reap(_children() - others - {program.pid})
            time.sleep(_POLL_SECONDS)
        if program.returncode is None:
            note(f"stopped recording; process {program.pid} runs on")
            program.returncode = 0  # no longer ours to wait for
            return None

        mention_at = time.monotonic() + 0.5
        while (detached := _children() - others) and not received and time.monotonic() < deadline:
            if time.monotonic() > mention_at:
                pids = ", ".join(map(str, sorted(detached)))
                note(f"still recording what {command[0]} left running (pid {pids}); Ctrl-C stops")
                mention_at = float("inf")
            _reap(detached)
            time.sleep(_POLL_SECONDS)
    return program.returncode if program.returncode >= 0 else 128 - program.returncode


def _children() -> set[int]:
    if Path("/proc/thread-self/children").exists():
        lists = Path("/proc/self/task").glob("*/children")
        return {int(pid) for path in lists for pid in _read(path).split()}
    # Not every kernel has that list.
    stats = {int(path.parent.name): _read(path) for path in Path("/proc").glob("[0-9]*/stat")}
    ours = [str(os.getpid())]
    return {pid for pid, text in stats.items() if text.rpartition(")")[2].split()[1:2] == ours}


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""  # it has just gone


def _reap(pids: set[int]) -> None:
    for pid in pids:
        os.waitpid(pid, os.WNOHANG)


@contextmanager
def _adopting_orphans() -> Iterator[None]:
    """A daemon that detaches becomes our child, so we learn when it ends."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0), 0, 0, 0)


@contextmanager
def _catching_signals(received: list[int]) -> Iterator[None]:
    # An ignored signal stays ignored, since the program inherits that.
    caught = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in caught}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
