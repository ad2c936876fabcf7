"""Runs callfold and other commands for one program, and keeps a log from which to repeat them."""

import os
import shlex
import signal
import subprocess
from contextlib import contextmanager

from helpers import fork_server
from helpers.support import CALLFOLD

_COMMAND_SECONDS = 300


class Commands:
    def __init__(self, folder, callfold=None):
        """`callfold` is a command line. Without one, this tree's callfold is forked."""
        self.folder = folder
        self._callfold = shlex.split(callfold) if callfold else None

    def callfold(self, *arguments, cwd=None, variables=None):
        return self._run(self._callfold, arguments, cwd, variables)

    def other(self, *arguments, cwd=None, variables=None):
        return self._run([], arguments, cwd, variables)

    def _run(self, program, arguments, cwd, variables):
        words, variables = list(map(str, arguments)), variables or {}
        options = {"cwd": cwd or self.folder, "env": os.environ | variables}
        settings = [f"{name}={value}" for name, value in variables.items()]
        command = [*(CALLFOLD if program is None else program), *words]
        self._log(f"$ cd {options['cwd']} && {shlex.join(['env', *settings, *command])}\n")
        with _time_limit(command):
            if program is None and fork_server.can_run(options):
                done = fork_server.run(words, **options)
            else:
                done = subprocess.run(
                    command, capture_output=True, errors="replace", check=False, **options
                )
        self._log(f"{done.stdout}{done.stderr}[exit status {done.returncode}]\n\n")
        return done

    def _log(self, text):
        with open(self.folder / "log", "a") as log:
            log.write(text)


@contextmanager
def _time_limit(command):
    """The fork server takes no timeout, but kills its command when an exception arrives."""

    def give_up(*_):
        raise subprocess.TimeoutExpired(shlex.join(command), _COMMAND_SECONDS)

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(_COMMAND_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)
