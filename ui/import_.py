"""callfold import"""

import shlex
from pathlib import Path

import click

from callfold.store.sgx_perf import import_sgx_perf
from callfold.ui.options import PATH, note
from callfold.ui.text import counted


@click.command("import", epilog="Example: callfold import out-1234.db -o trace.db")
@click.argument("database", type=PATH, metavar="SGX_PERF_DB")
@click.option(
    "-o",
    "output",
    type=PATH,
    default="trace.db",
    show_default=True,
    metavar="TRACE",
    help="The trace to write.",
)
@click.option("-f", "--force", is_flag=True, help="Replace an existing trace.")
def import_(database: Path, output: Path, force: bool) -> None:
    """Make a trace from a database that sgx-perf recorded.

    It has no stacks and no arguments, so its patterns have no place in the source, and it cannot
    be given to suggest or replay.
    """
    calls = import_sgx_perf(database, output, overwrite=force)
    next_step = f"callfold report {shlex.quote(str(output))}"
    note(f"wrote {counted(calls, 'call')} to {output}; next: {next_step}")
