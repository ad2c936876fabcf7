"""The options of `record` and `top`: what to trace, and how to read its calls."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import click

from callfold.edl import Hints, Layout, apply_hints, read_hints
from callfold.store.trace.writing.trace_writer import Description
from callfold.tracer import RecordOptions
from callfold.ui.discovery.edl_search import find_edls, find_hints, read_with_build_folders
from callfold.ui.display.text import counted
from callfold.ui.options.common import PATH, include_option, note, read_layout

F = TypeVar("F", bound=Callable[..., None])
SECONDS = click.FloatRange(0, 1e9, min_open=True)

_OPTIONS = (
    click.option(
        "-p", "--pid", type=click.IntRange(1), metavar="PID", help="Attach to this running process."
    ),
    click.option(
        "--edl",
        "edls",
        type=PATH,
        multiple=True,
        help="An enclave's interface; repeat it for several.",
    ),
    include_option,
    click.option(
        "--only",
        multiple=True,
        metavar="NAME",
        help="Only calls with this name; * and ? are wildcards.",
    ),
    click.option("--exclude", multiple=True, metavar="NAME", help="No calls with this name."),
    click.option("--duration", type=SECONDS, metavar="SECONDS", help="Stop after this long."),
    click.option(
        "--timeout",
        type=SECONDS,
        default=RecordOptions.attach_timeout,
        show_default=True,
        metavar="SECONDS",
        help="How long -p waits for a safe point.",
    ),
    click.option(
        "--trust-seccomp",
        is_flag=True,
        help="With -p: the process's seccomp filter allows the tracer's system calls.",
    ),
    click.argument("command", nargs=-1, metavar="[-- CMD...]"),
)


def target_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def choose_target(pid: int | None, command: Sequence[str]) -> Sequence[str] | int:
    if bool(pid) == bool(command):
        raise click.UsageError("give either a command after -- or a process with -p")
    return pid or command


def find_layouts(
    target: Sequence[str] | int,
    edls: Sequence[Path],
    include_dirs: tuple[Path, ...],
    hints: Sequence[Path],
    *,
    may_search: bool,
) -> tuple[list[tuple[Path, Layout]], Sequence[Path]]:
    """Reads the EDLs that the user named, or else those that are found, with their hints' files."""
    if may_search and not edls:
        found = find_edls(target, include_dirs)
        return [(each.path, each.layout) for each in found], hints or find_hints(found)
    if may_search and not include_dirs:
        return [(edl, read_with_build_folders(target, edl)) for edl in edls], hints
    return [(edl, read_layout(edl, include_dirs)) for edl in edls], hints


def describe_layouts(
    layouts: Sequence[tuple[Path, Layout]], hints: Sequence[Path]
) -> list[Description]:
    """Gives each EDL its hints. The first hints file is for the first EDL, and so on."""
    descriptions = []
    for index, (edl, layout) in enumerate(layouts):
        if unknown := [call for call in layout.by_name.values() if call.unknown]:
            note(
                f"the arguments of {counted(len(unknown), 'call')} will be left out; "
                f"in {unknown[0].name}, {unknown[0].unknown}"
            )
        given = read_hints(hints[index], layout) if index < len(hints) else Hints()
        descriptions.append(Description(edl, apply_hints(layout, given), given))
    return descriptions
