"""Options and output that several commands share."""

import json
from pathlib import Path

import click

from callfold import hotcall
from callfold.toolchain import select_backend
from callfold.ui.text import plain

PATH = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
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
