"""Runs a program as a shell would, and waits until every process that it started has ended."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from callfold.errors import CallfoldError
from callfold.processes import adopt_orphans

_FORWARDED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_MENTION_SECONDS, _POLL_SECONDS = 0.5, 0.05


def _start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise CallfoldError(f"cannot run {command[0]}: {error.strerror}") from error


def shell_status(wait_status: int) -> int:
    """Returns the status that a shell would report, which is 128 + N after signal N."""
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def supervise(
    command: Sequence[str], environment: Mapping[str, str], note: Callable[[str], None]
) -> int:
    """Runs the command, waits for it and its descendants, and returns its exit status.

    Signals are forwarded to the program while it runs. After it has ended, a signal stops the wait
    for its descendants.
    """
    pid, status, interrupted = 0, None, []

    def forward(number: int, _: object) -> None:
        if status is not None or not pid:
            interrupted.append(number)
        elif not (number in (signal.SIGINT, signal.SIGQUIT) and _has_terminal()):
            os.kill(pid, number)

    # An ignored signal gets no handler, so that the program inherits it as ignored.
    numbers = (signal.Signals[name] for name in _FORWARDED_SIGNALS)
    handled = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, forward) for number in handled}
    adopt_orphans(True)
    try:
        program = _start(command, environment)
        pid = program.pid
        while interrupted:
            os.kill(pid, interrupted.pop())
        while status is None:
            ended, wait_status = os.wait()
            if ended == pid:
                status = program.returncode = shell_status(wait_status)
        mention_at = time.monotonic() + _MENTION_SECONDS
        with suppress(ChildProcessError):
            while not interrupted:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    time.sleep(_POLL_SECONDS)
                if time.monotonic() > mention_at:
                    note(f"still watching what {command[0]} left running; Ctrl-C leaves it folded")
                    mention_at = float("inf")
        return status
    finally:
        adopt_orphans(False)
        for number, handler in before.items():
            signal.signal(number, handler)


def _has_terminal() -> bool:
    """Whether this process group is in the foreground, so that Ctrl-C reaches the program too."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
