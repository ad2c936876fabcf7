"""Runs callfold as a child process, which holds no lock of ours and can be ended at any time."""

import asyncio
import json
import os
import re
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from callfold.errors import CallfoldError
from callfold.processes import python_module
from callfold.progress import Progress
from callfold.ui.progress import WATCHED

_STAGE = re.compile(r"(.*) \.\.\. (\d+)%")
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

    def json(self) -> Any:
        """What it printed, even if it then failed."""
        return json.loads(self.output or self.check().output)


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
        env=os.environ | {"TMPDIR": str(scratch), WATCHED: "1"},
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
            progress(stage[1], int(stage[2]) / 100)
        elif line:
            notes.append(line)
    return notes


def as_child(command: Callable[[], object]) -> None:
    """Run a module's command, and give its error as `Finished.check` expects."""
    try:
        command()
    except (CallfoldError, OSError) as error:
        raise SystemExit(str(error)) from error
