"""`callfold ovs run` and `callfold ovs record`, which give a workload a switch of its own."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from callfold.errors import CallfoldError
from callfold.ovs import EDL, HINTS
from callfold.ovs.builds.switch_choice import SwitchChoice
from callfold.ovs.commands.switch_options import (
    WORKLOAD_SETTINGS,
    choice_options,
    report_progress,
    workload_argument,
)
from callfold.ovs.control.user_workload import UserWorkload
from callfold.ovs.switch import Switch
from callfold.processes import python_module
from callfold.store.trace.writing.trace_writer import check_new_trace
from callfold.ui.options.common import force_option, trace_option


@click.command(context_settings=WORKLOAD_SETTINGS, epilog="Example: callfold ovs run -- ./load.sh")
@choice_options
@workload_argument
def run(choice: SwitchChoice, command: tuple[str, ...]) -> None:
    """Start a switch, run a workload of yours on it, and stop it.

    The workload is a command, or a quoted line for the shell. Its ovs-ofctl, ovs-vsctl and
    ovs-appctl talk to this switch, which has the bridge br0 with the dummy ports p1 to p4. The exit
    status is the workload's.
    """
    workload = UserWorkload(command)
    with Switch(choice.build(report_progress)) as switch:
        status = workload.run(switch)
        if switch.pid is None:
            raise CallfoldError(f"the switch ended during the workload: see {switch.log}")
        switch.drain()
    sys.exit(status)


@click.command(
    context_settings=WORKLOAD_SETTINGS, epilog="Example: callfold ovs record -- ./load.sh"
)
@trace_option
@force_option
@click.option("--payloads", is_flag=True, help="Store buffer contents too. Replay needs them.")
@choice_options
@workload_argument
def record(
    output: Path, force: bool, payloads: bool, choice: SwitchChoice, command: tuple[str, ...]
) -> None:
    """Record a switch from its start, under a workload of yours.

    This records `callfold ovs run`, with the switch's EDL and hints. For a switch that is running
    already, use `callfold record -p $(callfold ovs pid)`.
    """
    UserWorkload(command)
    check_new_trace(output, overwrite=force)
    enclave = choice.compile(report_progress).enclave
    if not enclave:
        raise click.UsageError(f"the {choice.title} has no enclave to record")
    choice.build(report_progress)  # Otherwise the linker would run under the tracer.
    options = [f"-o{output}", "--lossless", f"--edl={enclave.source / EDL.name}"]
    if (hints := enclave.source / HINTS.name).is_file():
        options.append(f"--hints={hints}")
    options += [flag for flag, is_on in (("--force", force), ("--payloads", payloads)) if is_on]
    recorded = [*_own_command(), "ovs", "run", *choice.options, "--", *command]
    os.execv(sys.executable, [*python_module("callfold.ui"), "record", *options, "--", *recorded])


def _own_command() -> list[str]:
    """Returns the shortest way to start this callfold, since advice repeats a trace's command."""
    script = Path(sysconfig.get_path("scripts"), "callfold")
    if not script.is_file():
        return python_module("callfold.ui")
    on_path = shutil.which(script.name)
    return [script.name if on_path and script.samefile(on_path) else str(script)]
