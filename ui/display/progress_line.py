"""Shows on stderr what a command is doing, once the command has run for a second."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from callfold.progress import Progress, silently
from callfold.ui.display.text import plain
from callfold.ui.options.common import note

_QUIET_SECONDS = 1.0
# `callfold ui` sets this variable for its child processes, because it draws their progress itself.
WATCHED = "_CALLFOLD_WATCHED"


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Yields a callback that draws a bar on a terminal. The bar is erased at the end."""
    if os.environ.get(WATCHED):
        yield _Percentages()
        return
    if not sys.stderr.isatty():
        yield silently
        return
    display = _Bar()
    timer = threading.Timer(_QUIET_SECONDS, display.show)
    timer.start()
    try:
        yield display
    finally:
        timer.cancel()
        timer.join()
        display.close()


class _Bar:
    def __init__(self) -> None:
        self._bar = Bar(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=1)

    def __call__(self, stage: str, done: float = 0) -> None:
        self._bar.update(self._task, description=plain(stage), completed=min(done, 0.99))

    def show(self) -> None:
        self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


class _Percentages:
    """Prints lines such as "drawing ... 35%", in steps of 5%, for `callfold ui` to parse."""

    _last_line = ""

    def __call__(self, stage: str, done: float = 0) -> None:
        if (line := f"{stage} ... {int(20 * done) * 5}%") != self._last_line:
            self._last_line = line
            note(line)
