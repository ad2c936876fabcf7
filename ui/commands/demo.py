"""`callfold demo` takes an example through every command from `build` to `replay`."""

import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from callfold.examples import EXAMPLES
from callfold.examples.traffic import write_capture
from callfold.paths import move_database
from callfold.processes import python_module
from callfold.store import read_plan
from callfold.ui.display.output import say
from callfold.ui.display.text import plain
from callfold.ui.options.common import PATH, note

_ORDERS = 50  # for the example with a database, where each is a transaction


@click.command(epilog="Example: callfold demo flows -o out")
@click.argument("name", type=click.Choice(list(EXAMPLES)), default="flows")
@click.option("-o", "output", type=PATH, metavar="DIR", help="Keep the build, trace and plan here.")
@click.option(
    "--pcap",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Give the packet examples this capture, and not a generated one.",
)
def demo(name: str, output: Path | None, pcap: Path | None) -> None:
    """Build, record, suggest and replay a small example."""
    example = EXAMPLES[name]
    if pcap and not example.takes_pcap:
        raise click.UsageError(f"the example '{name}' reads no capture")
    with ExitStack() as stack:
        out = output or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="callfold-")))
        program: list[object] = [out.absolute() / "app", out / "enclave.signed.so"]
        forwarded = out / "forwarded.pcap"
        if pcap and forwarded.exists() and pcap.samefile(forwarded):
            raise click.UsageError(f"the example would overwrite {pcap}: choose another -o")
        show_and_run("build", *example.build_options(), "-o", out)
        if example.takes_pcap:
            if not pcap:
                pcap = out / "generated/traffic.pcap"
                write_capture(pcap)
            program += [pcap, forwarded]
        if example.takes_database:
            program += [_ORDERS, out / "orders.db"]
        run_the_flow(
            out,
            example.edl,
            example.hints,
            program,
            example.suggest_options(),
            rerun=not example.replayable,
        )
    browse = ["ui", str(out / "trace.db")] if output else ["demo", name, "-o", "DIR"]
    note(f"next: callfold {shlex.join(browse)}")


def run_the_flow(
    out: Path,
    edl: Path,
    hints: Path | None,
    program: Sequence[object],
    suggest_options: Sequence[object] = (),
    *,
    rerun: bool = False,
) -> None:
    """Runs record, report, suggest and replay, which write `out/trace.db` and `out/plan.toml`.

    With `rerun`, replay runs the program again instead of making its recorded calls.
    """
    trace, plan = out / "trace.db", out / "plan.toml"
    set_aside(trace, plan)
    options = ["--edl", edl, *(["--hints", hints] if hints else []), "--payloads", "--lossless"]
    show_and_run("record", "-o", trace, *options, "--", *program)
    show_and_run("report", trace)
    show_and_run("suggest", trace, *suggest_options, "-o", plan)
    if read_plan(plan).suggestions:
        show_and_run("replay", trace, plan, *(["--", *program] if rerun else []))
    else:
        say()
        say("No rewrite would save this program a transition, so there is nothing to replay.")


def set_aside(*paths: Path) -> None:
    """Renames an earlier trace and plan, which may be the user's own, instead of losing them.

    Both get the same free number, as in trace-1.db and plan-1.toml.
    """
    for number in itertools.count(1):
        kept = {path: path.with_stem(f"{path.stem}-{number}") for path in paths}
        if not any(map(os.path.lexists, kept.values())):
            break
    for path in filter(Path.exists, paths):
        move_database(path, kept[path])
        note(f"kept the earlier {path} as {kept[path]}")


def show_and_run(*arguments: object) -> None:
    """Prints a callfold command and runs it as the user would. Exits if the command fails."""
    words = list(map(str, arguments))
    say()
    click.secho(plain(f"$ callfold {shlex.join(words)}"), bold=True, fg="green")
    if status := subprocess.call([*python_module("callfold.ui"), *words]):
        sys.exit(status)
