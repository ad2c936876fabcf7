"""Runs callfold as a child process, which holds no lock of ours and can be ended at any time."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from callfold.errors import CallfoldError
from callfold.processes import python_module
from callfold.progress import Progress

_STAGE = re.compile(r"(.*) \.\.\.(?: (\d+)%)?")
_LONGEST_LINE, _MOST_NOTES = 1 << 24, 300


class Finished(NamedTuple):
    status: int
    output: str
    notes: list[str]  # what it said on stderr, but for its progress

    def check(self) -> "Finished":
        if self.status:
            raise CallfoldError(
                "\n".join(self.notes[-_MOST_NOTES:]) or f"it ended with {self.status}"
            )
        return self


async def run_module(
    module: str, arguments: Sequence[object], scratch: Path, progress: Progress
) -> Finished:
    """Cancelling it kills all that it started. Its temporary files are left in `scratch`."""
    child = await asyncio.create_subprocess_exec(
        *python_module(module),
        *map(str, arguments),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
        limit=_LONGEST_LINE,
    )
    assert child.stdout and child.stderr
    try:
        output, notes = await asyncio.gather(child.stdout.read(), _listen(child.stderr, progress))
        return Finished(await child.wait(), output.decode(errors="surrogateescape"), notes)
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.wait()


async def _listen(stream: asyncio.StreamReader, progress: Progress) -> list[str]:
    notes = []
    async for raw in stream:
        line = raw.decode(errors="replace").rstrip().removeprefix("callfold: ")
        if stage := _STAGE.fullmatch(line):
            progress(stage[1], int(stage[2] or 0) / 100)
        elif line:
            notes.append(line)
    return notes


_told = [""]


def tell_parent(stage: str, done: float = 0, /) -> None:
    """The Progress of a child."""
    if (line := f"{stage} ... {int(20 * done) * 5}%\n") != _told[0]:
        _told[0] = line
        sys.stderr.write(line)
