"""`callfold record` traces a command or a running process."""

import math
import sys
from pathlib import Path

import click

from callfold import tracer
from callfold.store.trace.writing.trace_writer import check_new_trace
from callfold.ui.display.memory_sizes import parse_size
from callfold.ui.display.text import counted
from callfold.ui.options.common import (
    PATH,
    force_option,
    note,
    note_trace,
    search_option,
    trace_option,
)
from callfold.ui.options.what_to_trace import (
    SECONDS,
    choose_target,
    describe_layouts,
    find_layouts,
    target_options,
)

_WINDOW_SECONDS = 0.1


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="Example: callfold record --payloads -- ./app",
)
@trace_option
@force_option
@target_options
@search_option
@click.option(
    "--hints",
    type=PATH,
    multiple=True,
    help="Pointers, handles and effects; one file for each EDL."
    "  [default: NAME.hints.toml beside an EDL that is found]",
)
@click.option(
    "--payloads", is_flag=True, help="Store buffer contents, secrets and all. Replay needs them."
)
@click.option(
    "--lossless/--lossy",
    default=None,
    help="When the tracer's buffer is full: wait, or drop calls. By default a command waits, "
    "and a running process does not.",
)
@click.option(
    "--max-size",
    callback=parse_size,
    metavar="SIZE",
    help="Store no more calls than fit in this, such as 500M.",
)
@click.option(
    "--last",
    type=SECONDS,
    metavar="SECONDS",
    help="Flight recorder: keep only the last so many seconds.",
)
@click.option(
    "--working-set",
    is_flag=True,
    help="Sample the pages that each enclave touches. Each sample walks the page tables twice.",
)
@click.option(
    "--window",
    type=click.FloatRange(0.01, 1e6),
    metavar="SECONDS",
    help=f"The time that each sample of a working set covers.  [default: {_WINDOW_SECONDS}]",
)
@click.option(
    "--exits",
    is_flag=True,
    help="Count each ECall's page faults and preemptions, at two system calls for each call.",
)
def record(
    output: Path,
    force: bool,
    pid: int | None,
    edls: tuple[Path, ...],
    include_dirs: tuple[Path, ...],
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    duration: float | None,
    timeout: float,
    trust_seccomp: bool,
    command: tuple[str, ...],
    no_search: bool,
    hints: tuple[Path, ...],
    payloads: bool,
    lossless: bool | None,
    max_size: int | None,
    last: float | None,
    working_set: bool,
    window: float | None,
    exits: bool,
) -> None:
    """Record the ECalls and OCalls of a command, or of a running process.

    Recording lasts until the program and every process that it started have ended, or until
    Ctrl-C. It includes arguments and results if there is an EDL: the one that --edl names, or
    else the one that the program's debug information leads to. The exit status is the command's.
    """
    target = choose_target(pid, command)
    if window is not None and not (working_set and math.isfinite(window)):
        raise click.UsageError("--window takes a number of seconds, and needs --working-set")
    check_new_trace(output, overwrite=force)  # The search may take seconds.
    layouts, all_hints = find_layouts(target, edls, include_dirs, hints, may_search=not no_search)
    # Only the order of the options says which hints are for which EDL.
    is_ambiguous = hints and not edls and len(layouts) > 1
    if len(hints) > len(layouts) or is_ambiguous or (payloads and not layouts):
        raise click.UsageError(f"{'each --hints' if hints else '--payloads'} needs an --edl")
    options = tracer.RecordOptions(
        descriptions=describe_layouts(layouts, all_hints),
        payloads=payloads,
        lossless=lossless,
        duration=duration,
        last=last,
        max_bytes=max_size,
        only=only,
        exclude=exclude,
        window=(window or _WINDOW_SECONDS) if working_set else None,
        exits=exits,
        attach_timeout=timeout,
        trust_seccomp=trust_seccomp,
        overwrite=force,
    )
    result = tracer.record(target, output, options, note)
    if result.why_empty:
        note(result.why_empty)
        sys.exit(result.status or 1)
    if result.lost:
        advice = "; docs/recording.md lists what can cause that"
        if lossless is False or (pid and not lossless):
            advice = ": record with --lossless to wait instead"
        if max_size:
            advice = ""
        note(f"lost {counted(result.lost, 'call')}{advice}")
    note_trace(output, result.calls)
    sys.exit(result.status or 0)
