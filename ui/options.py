"""Options and output that several commands share."""

import json
import shlex
from pathlib import Path

import click

from callfold import hotcall
from callfold.toolchain import select_backend
from callfold.ui.text import counted, plain

PATH = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
trace_option = click.option(
    "-o",
    "output",
    type=PATH,
    default="trace.db",
    show_default=True,
    metavar="TRACE",
    help="The trace to write.",
)
force_option = click.option("-f", "--force", is_flag=True, help="Replace an existing trace.")
include_option = click.option(
    "-I",
    "include_dirs",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="Look here for imported EDL files and C headers.",
)


def edl_search_path(include_dirs: tuple[Path, ...]) -> list[Path]:
    """The user's folders, then those that hold the runtime's and the SDK's own EDL files."""
    return [*include_dirs, hotcall.INCLUDE_DIR, *select_backend().include_dirs]


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def note(message: str) -> None:
    """Progress and advice go to stderr, and leave stdout to the results."""
    click.echo(plain(f"callfold: {message}"), err=True)


def note_trace(path: Path, calls: int) -> None:
    next_step = f"callfold report {shlex.quote(str(path))}"
    note(f"wrote {counted(calls, 'call')} to {path}; next: {next_step}")
