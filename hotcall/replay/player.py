"""Runs memory images in the player, each in a child process with fresh enclaves."""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from callfold.errors import CallfoldError
from callfold.hotcall.replay.image.memory_image import MemoryImage
from callfold.paths import native_file
from callfold.store import Call

_MIN_TIMEOUT_SECONDS = 60
_EXIT_ASTRAY = 3  # as in player/player.h


class PlayError(CallfoldError):
    """The child crashed, hung, or could not start the enclave."""


class EnclaveAstrayError(PlayError):
    """The enclave itself crashed or hung, which it had not done in the recording."""


class Player:
    def __init__(self, calls: Sequence[Call], folder: Path) -> None:
        self._folder = folder
        self._timeout = _MIN_TIMEOUT_SECONDS + 20 * sum(c.duration or 0 for c in calls) / 1e9
        # A uRTS needs the libraries that lie beside it.
        folders = dict.fromkeys(os.path.dirname(call.function.enclave.urts) for call in calls)
        search = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))
        self._environment = {**os.environ, "LD_LIBRARY_PATH": search}

    def play(self, image: MemoryImage) -> MemoryImage:
        """Runs the image, and returns the image as the run left it."""
        before, after = self._folder / "before", self._folder / "after"
        before.write_bytes(image.data)
        try:
            done = subprocess.run(
                [native_file("callfold.hotcall", "callfold-replay"), before, after],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self._timeout,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise EnclaveAstrayError(
                f"the enclave had not finished after {self._timeout:.0f} s"
            ) from error
        if done.returncode < 0:
            raise EnclaveAstrayError(f"the enclave crashed ({signal.strsignal(-done.returncode)})")
        if done.returncode == _EXIT_ASTRAY:
            raise EnclaveAstrayError("the enclave kept making OCalls that the recording lacks")
        if done.returncode:
            raise PlayError(done.stderr.decode(errors="replace").strip() or "the enclave exited")
        return MemoryImage(after.read_bytes())
