"""Runs a command of the user's that talks to a switch."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from typing import IO

from callfold.errors import CallfoldError
from callfold.ovs.switch import Switch


class UserWorkload:
    """A program with its arguments, or else one word that is a line for the shell."""

    def __init__(self, words: Sequence[str]) -> None:
        program = words[0]
        is_file = os.path.isfile(program)
        if is_file and not shutil.which(program):
            fix = f"./{program}" if os.access(program, os.X_OK) else f"sh {program}"
            raise CallfoldError(f"cannot run {program} by that name: give `{fix}`")
        is_line = len(words) == 1 and not is_file and re.search(r"[^\w./+-]", program)
        self._command = ["sh", "-c", program] if is_line else list(words)

    def run(
        self, switch: Switch, output: IO[bytes] | None = None, errors: IO[bytes] | None = None
    ) -> int:
        """Returns the exit status as a shell would give it.

        A run whose `output` is taken gets no input, since it is one of several that must be alike.
        """
        try:
            status = subprocess.call(
                self._command,
                env=os.environ | switch.script_variables(),
                stdin=subprocess.DEVNULL if output else None,
                stdout=output,
                stderr=errors,
            )
        except OSError as error:
            raise CallfoldError(f"cannot run {self._command[0]}: {error.strerror}") from error
        return status if status >= 0 else 128 - status
