"""The `callfold ovs` group of commands."""

import os
import shlex
import signal
import sys
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs.builds import upstream
from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.commands.bench import bench
from callfold.ovs.commands.check import check
from callfold.ovs.commands.compare import compare
from callfold.ovs.commands.source import write_source
from callfold.ovs.commands.switch_options import choice_options, report_progress
from callfold.ovs.commands.with_workload import record, run
from callfold.ovs.control import rundir
from callfold.ovs.switch import BRIDGE, PORTS, Switch

_CLIENTS = sorted(name.removeprefix("ovs-") for name in upstream.TOOLS if name.startswith("ovs-"))

_directory = click.option(
    "--dir",
    "directory",
    type=click.Path(path_type=Path),
    default=rundir.default_path,
    metavar="RUNDIR",
    help="The switch's run directory. [default: one per user]",
)


def _unwind(number: int, _frame: object) -> None:
    """Ends a command by an exception, so that it stops the switches that it started for itself."""
    signal.signal(number, lambda *_: None)  # A second signal must not interrupt that.
    sys.exit(128 + number)


@click.group()
def ovs() -> None:
    """Build and run Open vSwitch with its flow tables in an enclave.

    To patch it: source, record, then `callfold suggest` and `callfold patch`, then compare.
    """
    signal.signal(signal.SIGTERM, _unwind)


for _command in (write_source, run, record, compare, check, bench):
    ovs.add_command(_command)


@ovs.command(epilog="Example: callfold ovs build --tree switch")
@choice_options
def build(choice: SwitchChoice) -> None:
    """Build the switch, or find it in the cache, and print its path."""
    click.echo(choice.build(report_progress).vswitchd)


@ovs.command(epilog="Example: callfold ovs start")
@_directory
@choice_options
def start(directory: Path, choice: SwitchChoice) -> None:
    """Start the switch in the background, building it first if need be."""
    # Refuse a bad directory now, and not after a build that may take minutes.
    Switch(directory=directory).prepare()
    switch = Switch(choice.build(report_progress), directory)
    switch.start()
    where = "" if directory == rundir.default_path() else f" --dir {shlex.quote(str(directory))}"
    click.echo(
        f"The {choice.title} is running (pid {switch.pid}), "
        f"with bridge {BRIDGE} and dummy ports {PORTS[0]} to {PORTS[-1]}.\n"
        f"  callfold ovs ctl{where} ofctl add-flow {BRIDGE} in_port=1,actions=output:2\n"
        f'  eval "$(callfold ovs env{where})"    # for ovs-ofctl in this shell and its scripts\n'
        f"  callfold record -p {switch.pid}\n"
        f"  callfold ovs stop{where}\n"
        f"Its sockets and logs are in {switch.directory}"
    )


@ovs.command(epilog="Example: callfold ovs stop")
@_directory
def stop(directory: Path) -> None:
    """Stop the switch."""
    switch = Switch(directory=directory)
    if switch.stop():
        click.echo(f"Stopped the switch in {switch.directory}")
    else:
        click.echo(f"No switch is running in {switch.directory}")


@ovs.command(
    context_settings={"allow_interspersed_args": False},
    epilog="Example: callfold ovs ctl ofctl dump-flows br0",
)
@_directory
@click.argument(
    "tool", metavar="TOOL", type=click.Choice(_CLIENTS + [f"ovs-{c}" for c in _CLIENTS])
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def ctl(directory: Path, tool: str, arguments: tuple[str, ...]) -> None:
    """Run ofctl, vsctl or appctl against the switch."""
    switch = _running(directory)
    program = switch.tool(f"ovs-{tool.removeprefix('ovs-')}")
    try:
        os.execve(program, [program.name, *arguments], switch.environment())
    except OSError as error:
        raise CallfoldError(f"cannot run {program}: {error.strerror}") from error


@ovs.command(epilog="Example: callfold record -p $(callfold ovs pid)")
@_directory
def pid(directory: Path) -> None:
    """Print the process id of the running switch."""
    click.echo(_running(directory).pid)


@ovs.command(epilog='Example: eval "$(callfold ovs env)"')
@_directory
def env(directory: Path) -> None:
    """Print the shell commands that lead ovs-ofctl and the others to the switch."""
    for name, value in _running(directory).script_variables().items():
        click.echo(f"export {name}={shlex.quote(value)}")


def _running(directory: Path) -> Switch:
    switch = Switch(directory=directory)
    if switch.pid is None:
        raise CallfoldError(
            f"no switch is running in {switch.directory}: start one with `callfold ovs start`"
        )
    return switch


@ovs.command(epilog="Example: callfold ovs demo -o out")
@click.option(
    "-o",
    "output",
    type=click.Path(path_type=Path),
    default="out",
    show_default=True,
    metavar="DIR",
    help="Where to keep the source, the trace, the plan and the patch.",
)
def demo(output: Path) -> None:
    """Record the switch at work, patch it, and measure the gain."""
    # This import is late because it loads the analyzer, which only the demo needs.
    from callfold.ovs.commands.switch_demo import run_demo

    run_demo(output)
