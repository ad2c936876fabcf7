"""Runs tapes in child processes, each on a fresh enclave."""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from callfold import hotcall
from callfold.errors import CallfoldError
from callfold.hotcall.replay.tape import Tape
from callfold.paths import native_file
from callfold.store import Call

_LEAST_PATIENCE_SECONDS = 60


class PlayError(CallfoldError):
    """The child crashed, hung, or could not start the enclave."""


class Player:
    def __init__(self, calls: Sequence[Call], folder: Path) -> None:
        self._folder = folder
        self._timeout = _LEAST_PATIENCE_SECONDS + 20 * sum(c.duration or 0 for c in calls) / 1e9
        # A uRTS needs the libraries that lie beside it.
        folders = dict.fromkeys(os.path.dirname(call.function.enclave.urts) for call in calls)
        search = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
        self._environment = {**os.environ, "LD_LIBRARY_PATH": search}

    def play(self, tape: Tape) -> Tape:
        before, after = self._folder / "before", self._folder / "after"
        before.write_bytes(tape.image)
        try:
            done = subprocess.run(
                [native_file(hotcall.__file__, "callfold-replay"), before, after],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise PlayError(f"the enclave had not finished after {self._timeout:.0f} s") from error
        if done.returncode < 0:
            raise PlayError(f"the enclave crashed ({signal.strsignal(-done.returncode)})")
        if done.returncode:
            raise PlayError(done.stderr.decode(errors="replace").strip() or "the enclave exited")
        return Tape(after.read_bytes())
