"""Prints text, tables and headings on the terminal. No text is ever read as Rich markup."""

import shlex
import sys
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from callfold.store import Frame, Trace
from callfold.ui.display.text import counted, plain
from callfold.ui.options.common import note

_PIPED_WIDTH = 160


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH)


def say(text: str = "", *, style: str = "", indent: int = 0) -> None:
    console = _console()
    for line in Text(plain(text), style).wrap(console, console.width - indent):
        line.rstrip()
        console.print(Text(" " * indent) + line, soft_wrap=True)


def say_command(words: Sequence[str], program: str = "", *, indent: int = 0) -> None:
    """Prints a command on one line, so that it can be copied. `program` is quoted already."""
    command = shlex.join(words) + (f" -- {program}" if program else "")
    _console().print(Text(" " * indent + plain(command), "cyan"), soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, style="bold underline")


def table(
    columns: Sequence[str], rows: Iterable[Sequence[str]], *, has_header: bool = True
) -> None:
    """Prints a table. A column whose title ends in `>` is aligned right."""
    grid = Table(box=None, pad_edge=False, header_style="dim", show_header=has_header)
    for title in columns:
        right = title.endswith(">")
        grid.add_column(
            title.rstrip(">"), justify="right" if right else "left", no_wrap=right, overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    console = _console()
    for segments in console.render_lines(grid, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def say_hidden(total: int, limit: int | None) -> None:
    """Says how many of `total` entries the `limit` has left out, if any."""
    if limit and total > limit:
        say(f"and {total - limit} more: see --all", style="dim")


def place(frame: Frame) -> str:
    name = frame.function or "an unknown function"
    return f"{name} ({frame.position})" if frame.position else name


def in_function(frame: Frame) -> str:
    """Returns a suffix for a title, such as " in main (app.c:7)", or "" for an unknown function."""
    return f" in {place(frame)}" if frame.function else ""


def warn_about(trace: Trace, name: str = "this trace") -> None:
    """Warns on stderr if the trace lacks calls or source lines."""
    if trace.lost:
        note(f"{name} lost {counted(trace.lost, 'call')}: record with --lossless")
    if trace.partial:
        note(f"{name} does not hold every call: {'; '.join(trace.partial)}")
    if not trace.complete:
        note(f"{name} has no source lines: it is still growing, or its recorder was killed")
