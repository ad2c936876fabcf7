"""Options and output that several commands share."""

import functools
import json
import math
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from callfold import hotcall
from callfold.edl import Layout, lay_out, read_edl
from callfold.store import Rewrite, Selection
from callfold.toolchain import select_backend
from callfold.ui.display.text import counted, plain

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
search_option = click.option(
    "--no-search",
    is_flag=True,
    envvar="CALLFOLD_NO_SEARCH",
    help="Use no EDL, folder or source that an option does not name.",
)
vouch_option = click.option(
    "--vouch",
    "vouches",
    multiple=True,
    metavar="[ID:]NAME",
    help="Vouch for this assumption, in one suggestion or in each that needs it.",
)


def note_unneeded(vouches: Sequence[str], rewrites: Sequence[Rewrite]) -> None:
    """Warns of each `--vouch` that names an assumption which none of the rewrites needs."""
    names = [(rewrite.id, need.name) for rewrite in rewrites for need in rewrite.needs]
    needed = {word for number, name in names for word in (name, f"{number}:{name}")}
    for word in vouches:
        if word not in needed:
            note(f"nothing here needs --vouch {word}")


def split_words(ctx: click.Context, param: click.Parameter, value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from error


cflags_option = click.option(
    "--cflags",
    default="",
    callback=split_words,
    help="The program's flags, such as -DSGX, if there is no compile_commands.json.",
)
exclude_option = click.option(
    "--exclude",
    "excluded",
    multiple=True,
    metavar="ECALL",
    help="Keep the runtime from making this ECall.",
)


def window_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --from, --to and --thread, which the command gets as `selection`."""
    seconds = click.FloatRange(0)

    @click.option("--from", "start", type=seconds, metavar="SECONDS", help="Skip earlier calls.")
    @click.option("--to", "end", type=seconds, metavar="SECONDS", help="Skip later calls.")
    @click.option(
        "--thread", "threads", multiple=True, metavar="NAME|TID", help="Look only at this thread."
    )
    @functools.wraps(command)
    def selecting(
        start: float | None, end: float | None, threads: tuple[str, ...], **others: object
    ) -> None:
        selection = Selection(start or 0, math.inf if end is None else end, threads)
        if not selection.start <= selection.end:
            raise click.UsageError("--from must come before --to")
        command(selection=selection, **others)

    return selecting


def edl_search_path(include_dirs: tuple[Path, ...]) -> list[Path]:
    """Returns the user's folders, then those with the runtime's and the SDK's own EDL files."""
    return [*include_dirs, hotcall.INCLUDE_DIR, *select_backend().include_dirs]


def read_layout(edl: Path, include_dirs: tuple[Path, ...]) -> Layout:
    search_path = edl_search_path(include_dirs)
    return lay_out(read_edl(edl, search_path), search_path)


def typed_command() -> list[str]:
    """Returns the words of the running command, to advise running it again with more options."""
    return ["callfold", *sys.argv[1:]]


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))


def note(message: str) -> None:
    """Prints progress or advice on stderr, so that stdout holds only the results."""
    click.echo(plain(f"callfold: {message}"), err=True)


def note_trace(path: Path, calls: int) -> None:
    next_step = f"callfold report {shlex.quote(str(path))}"
    note(f"wrote {counted(calls, 'call')} to {path}; next: {next_step}")
