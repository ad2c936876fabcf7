"""Options and output that the switch's commands share."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import click
from click.core import ParameterSource

from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.builds.switch_variants import VARIANTS

_Command = TypeVar("_Command", bound=Callable[..., None])
_MAX_FLOWS = 65_535  # Each flow matches one address of a /16 network.

source_option = click.option(
    "--source",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The unmodified Open vSwitch 3.1 to build on. [default: Debian's openvswitch-source]",
)
variant_option = click.option(
    "--variant",
    type=click.Choice(VARIANTS),
    default="slow",
    show_default=True,
    help="Which switch; baseline is the unmodified one, with no enclave.",
)
tree_option = click.option(
    "--tree",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Your own switch: a tree from `callfold ovs source`, with your changes.",
)
patch_option = click.option(
    "--patch",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Your own switch: this patch on a copy of the switch's source, or of --tree.",
)
workload_argument = click.argument(
    "command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="-- CMD..."
)
WORKLOAD_SETTINGS = {"allow_interspersed_args": False}


def choice_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --tree, --patch, --variant and --source, which the command gets as `choice`."""

    @tree_option
    @patch_option
    @variant_option
    @source_option
    @functools.wraps(command)
    def choosing(
        variant: str, source: Path | None, tree: Path | None, patch: Path | None, **others: object
    ) -> None:
        is_given = click.get_current_context().get_parameter_source("variant")
        if (tree or patch) and is_given != ParameterSource.DEFAULT:
            raise click.UsageError("--variant goes with neither --tree nor --patch")
        command(choice=SwitchChoice(variant, source, tree, patch), **others)

    return choosing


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
