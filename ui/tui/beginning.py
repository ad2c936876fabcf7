"""Copies the beginning of a long trace, to plan and to replay. It runs as a child process."""

from pathlib import Path

import click

from callfold.store.beginning import copy_beginning
from callfold.ui.options import PATH
from callfold.ui.tui.jobs import as_child


@click.command()
@click.argument("trace", type=PATH)
@click.argument("copy", type=PATH)
@click.argument("end_ns", type=int)
def _main(trace: Path, copy: Path, end_ns: int) -> None:
    copy_beginning(trace, copy, end_ns)


if __name__ == "__main__":
    as_child(_main)
