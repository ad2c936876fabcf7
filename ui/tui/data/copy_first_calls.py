"""A child process that copies the first calls of a long trace, for the planner and for replay."""

from pathlib import Path

import click

from callfold.store.trace.writing.first_calls import copy_beginning
from callfold.ui.options.common import PATH
from callfold.ui.tui.data.jobs import as_child


@click.command()
@click.argument("trace", type=PATH)
@click.argument("copy", type=PATH)
@click.argument("end_ns", type=int)
def _main(trace: Path, copy: Path, end_ns: int) -> None:
    copy_beginning(trace, copy, end_ns)


if __name__ == "__main__":
    as_child(_main)
