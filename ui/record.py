"""callfold record"""

import shlex
import sys
from pathlib import Path

import click

from callfold import tracer
from callfold.edl import Hints, lay_out, read_edl, read_hints
from callfold.store.trace_writer import Description
from callfold.ui.options import PATH, edl_search_path, include_option, note
from callfold.ui.text import counted


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="Example: callfold record --edl Enclave.edl --payloads -- ./app",
)
@click.option(
    "-o",
    "output",
    type=PATH,
    default="trace.db",
    show_default=True,
    metavar="TRACE",
    help="The trace to write.",
)
@click.option(
    "--edl", type=PATH, help="The enclave's interface: also record arguments and results."
)
@include_option
@click.option("--hints", type=PATH, help="The handles and effects of its calls.")
@click.option(
    "--payloads", is_flag=True, help="Store buffer contents, secrets and all. Replay needs them."
)
@click.option(
    "--lossless",
    is_flag=True,
    help="When the tracer's buffer is full, wait instead of dropping calls.",
)
@click.option(
    "--duration",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop recording after this long.",
)
@click.option("-f", "--force", is_flag=True, help="Replace an existing trace.")
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
def record(
    output: Path,
    edl: Path | None,
    include_dirs: tuple[Path, ...],
    hints: Path | None,
    payloads: bool,
    lossless: bool,
    duration: float | None,
    force: bool,
    command: tuple[str, ...],
) -> None:
    """Run a program and record its ECalls and OCalls.

    Recording lasts until the program and every process that it started have ended, or until
    Ctrl-C. The exit status is the program's.
    """
    if (hints or payloads) and not edl:
        raise click.UsageError(f"--{'hints' if hints else 'payloads'} needs --edl")
    result = tracer.record(
        command,
        output,
        _describe(edl, include_dirs, hints) if edl else None,
        payloads=payloads,
        lossless=lossless,
        duration=duration,
        overwrite=force,
        note=note,
    )
    if not result.calls:
        cause = (
            "it never reached an ECall, or its uRTS is linked statically or called through dlsym"
            if result.processes
            else "the tracer was not loaded, as happens with a static or setuid program"
        )
        note(f"{command[0]} made no enclave calls, so there is no trace: {cause}")
        sys.exit(result.status or 1)
    if result.lost:
        note(f"lost {counted(result.lost, 'call')}: record with --lossless to wait instead")
    next_step = f"callfold report {shlex.quote(str(output))}"
    note(f"wrote {counted(result.calls, 'call')} to {output}; next: {next_step}")
    sys.exit(result.status or 0)


def _describe(edl: Path, include_dirs: tuple[Path, ...], hints: Path | None) -> Description:
    search_path = edl_search_path(include_dirs)
    layout = lay_out(read_edl(edl, search_path), search_path)
    if unknown := [call for call in layout.by_name.values() if call.unknown]:
        note(
            f"the arguments of {counted(len(unknown), 'call')} will be left out; "
            f"in {unknown[0].name}, {unknown[0].unknown}"
        )
    return Description(edl, layout, read_hints(hints, layout) if hints else Hints())
