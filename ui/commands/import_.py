"""`callfold import` converts a database of sgx-perf into a trace."""

from pathlib import Path

import click

from callfold.store.trace.writing.sgx_perf import import_sgx_perf
from callfold.ui.options.common import PATH, force_option, note_trace, trace_option


@click.command("import", epilog="Example: callfold import out-1234.db -o trace.db")
@click.argument("database", type=PATH, metavar="SGX_PERF_DB")
@trace_option
@force_option
def import_(database: Path, output: Path, force: bool) -> None:
    """Make a trace from a database that sgx-perf recorded.

    It has no stacks and no arguments, so its patterns have no place in the source, and it cannot
    be given to suggest or replay.
    """
    calls = import_sgx_perf(database, output, overwrite=force)
    note_trace(output, calls)
