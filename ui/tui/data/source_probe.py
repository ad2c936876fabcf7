"""A child process that says, as JSON, whether `callfold suggest` would find a source by itself."""

from pathlib import Path

import click

from callfold.store import open_trace
from callfold.ui.discovery.source_search import find_source
from callfold.ui.options.common import PATH, include_option, print_json
from callfold.ui.tui.data.jobs import as_child


@click.command()
@click.argument("trace", type=PATH)
@include_option
def _main(trace: Path, include_dirs: tuple[Path, ...]) -> None:
    with open_trace(trace) as opened:
        print_json({"found": find_source(opened, None, include_dirs) is not None})


if __name__ == "__main__":
    as_child(_main)
