"""The options by which a command uses other hints than those in the trace."""

from collections.abc import Sequence
from pathlib import Path

import click

from callfold.edl import read_hints
from callfold.edl.hints.added_hints import add_hints
from callfold.errors import CallfoldError
from callfold.store import Trace
from callfold.store.trace.rehinting import with_hints, without_roles
from callfold.suggest.planner import busiest_enclave
from callfold.tables import TomlTable
from callfold.ui.options.common import PATH

hints_option = click.option(
    "--hints", "hints_file", type=PATH, metavar="FILE", help="Use these hints, not the trace's."
)
add_hint_option = click.option(
    "--add-hint", "hint_lines", multiple=True, metavar="LINE", help="Add this line to the hints."
)


def rehinted(trace: Trace, hints_file: Path | None, lines: Sequence[str]) -> Trace:
    """Applies both options to the interface that a plan for this trace is for."""
    if not (hints_file or lines):
        return trace
    enclave = busiest_enclave(trace)
    if not (enclave and enclave.layout):
        raise CallfoldError("hints need the calls' arguments: record again with --edl")
    layout = without_roles(enclave.layout)
    hints = read_hints(hints_file, layout) if hints_file else enclave.hints
    added = [TomlTable.parse(line, "--add-hint") for line in lines]
    return with_hints(trace, enclave, add_hints(hints, added, layout))
