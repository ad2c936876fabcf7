"""Runs a program as a shell would, and stays for as long as anything that it started."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from callfold.errors import CallfoldError
from callfold.processes import adopt_orphans

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_MENTION_SECONDS, _POLL_SECONDS = 0.5, 0.05


def start(
    command: Sequence[str], environment: Mapping[str, str], output: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    """With `output`, it has no input, and its errors are dropped."""
    quiet = subprocess.DEVNULL if output else None
    try:
        return subprocess.Popen(
            command, env=environment, close_fds=False, stdin=quiet, stdout=output, stderr=quiet
        )
    except OSError as error:
        raise CallfoldError(f"cannot run {command[0]}: {error.strerror}") from error


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def supervise(
    command: Sequence[str], environment: Mapping[str, str], note: Callable[[str], None]
) -> int:
    """Returns its exit status. Signals go on to it; once it has ended, one ends the wait."""
    pid, status, interrupted = 0, None, []

    def pass_on(number: int, _: object) -> None:
        if status is not None or not pid:
            interrupted.append(number)
        elif not (number in (signal.SIGINT, signal.SIGQUIT) and _has_terminal()):
            os.kill(pid, number)

    # An ignored signal stays ignored, since the program inherits that.
    numbers = (signal.Signals[name] for name in _PASSED_ON)
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    adopt_orphans(True)
    try:
        program = start(command, environment)
        pid = program.pid
        while interrupted:
            os.kill(pid, interrupted.pop())
        while status is None:
            ended, how = os.wait()
            if ended == pid:
                status = program.returncode = shell_status(how)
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
    """Whether the terminal's signals reach the program directly."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
