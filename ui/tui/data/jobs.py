"""Runs callfold's modules as child processes.

Unlike a thread, a child process does not hold the app's GIL, and can be killed at any time.
"""

import asyncio
import json
import os
import re
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from callfold.errors import CallfoldError
from callfold.processes import python_module
from callfold.progress import Progress
from callfold.ui.display.progress_line import WATCHED

_PROGRESS_LINE = re.compile(r"(.*) \.\.\. (\d+)%")
_LONGEST_LINE, _MOST_NOTES = 1 << 24, 300
_running: set[asyncio.subprocess.Process] = set()


class Finished(NamedTuple):
    """The result of a child process."""

    status: int
    output: str
    notes: list[str]  # the lines on its stderr, without those that report progress

    def check(self) -> "Finished":
        if self.status:
            raise CallfoldError(
                "\n".join(self.notes[-_MOST_NOTES:]) or f"it ended with {self.status}"
            )
        return self

    def json(self) -> Any:
        """Parses the child's output, even if it failed. Without output, raises its error."""
        return json.loads(self.output or self.check().output)


async def run_module(
    module: str, arguments: Sequence[object], scratch: Path, progress: Progress
) -> Finished:
    """Runs a Python module as a child process, and passes its progress lines to `progress`.

    Cancelling the coroutine kills the child's whole process group. The child's temporary files go
    into `scratch`, so that even a killed child leaves none elsewhere.
    """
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
    _running.add(child)
    try:
        output, notes = await asyncio.gather(
            child.stdout.read(), _read_stderr(child.stderr, progress)
        )
        return Finished(await child.wait(), output.decode(errors="surrogateescape"), notes)
    finally:
        _running.remove(child)
        _signal(child, signal.SIGKILL)
        await child.wait()


@contextmanager
def others_paused() -> Iterator[None]:
    """Stops the children that are running for a while, so that they disturb no measurement."""
    paused = list(_running)
    for child in paused:
        _signal(child, signal.SIGSTOP)
    try:
        yield
    finally:
        for child in paused:
            _signal(child, signal.SIGCONT)


def _signal(child: asyncio.subprocess.Process, number: int) -> None:
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, number)


async def _read_stderr(stream: asyncio.StreamReader, progress: Progress) -> list[str]:
    notes = []
    async for raw in stream:
        line = raw.decode(errors="replace").rstrip().removeprefix("callfold: ")
        if stage := _PROGRESS_LINE.fullmatch(line):
            progress(stage[1], int(stage[2]) / 100)
        elif line:
            notes.append(line)
    return notes


def as_child(command: Callable[[], object]) -> None:
    """Runs a child's main function, and prints its error as `Finished.check` expects it."""
    try:
        command()
    except (CallfoldError, OSError) as error:
        raise SystemExit(str(error)) from error
