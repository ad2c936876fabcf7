"""Options and output that the switch's commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click

from callfold.ovs.builds.switch_variants import VARIANTS

_Command = TypeVar("_Command", bound=Callable[..., None])
_MAX_FLOWS = 65_535  # Each flow matches one address of a /16 network.

source_option = click.option(
    "--source",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="An Open vSwitch 3.1 source tree, only ever read. [default: Debian's openvswitch-source]",
)
variant_option = click.option(
    "--variant",
    type=click.Choice(VARIANTS),
    default="slow",
    show_default=True,
    help="Which switch; baseline is the unmodified one, with no enclave.",
)


def sizes_option(default: Iterable[int]) -> Callable[[_Command], _Command]:
    def parse(_context: click.Context, _option: click.Parameter, text: str) -> list[int]:
        return [click.IntRange(1, _MAX_FLOWS)(word) for word in text.split(",")]

    return click.option(
        "--sizes",
        default=",".join(map(str, default)),
        show_default=True,
        callback=parse,
        metavar="N,N…",
        help="The numbers of flows.",
    )


def report_progress(step: str) -> None:
    """Prints the step that has just begun."""
    click.echo(f"{step} ...", err=True)
