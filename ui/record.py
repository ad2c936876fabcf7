"""callfold record"""

import re
import sys
from pathlib import Path

import click

from callfold import tracer
from callfold.ui.options import PATH, force_option, note, note_trace, trace_option
from callfold.ui.target import SECONDS, choose_target, describe, target_options
from callfold.ui.text import counted

_LEAST_BYTES = 256 << 10


def _bytes(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) *(?:([KMG])i?)?B?", text, re.IGNORECASE)
    size = int(float(found[1]) * 1024 ** " KMG".index((found[2] or " ").upper())) if found else 0
    if not _LEAST_BYTES <= size < 1 << 62:
        raise click.BadParameter("give a size of at least 256K, such as 500M or 2G")
    return size


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="Example: callfold record --edl Enclave.edl --payloads -- ./app",
)
@trace_option
@force_option
@target_options
@click.option(
    "--hints",
    type=PATH,
    multiple=True,
    help="Pointers, handles and effects; one file for each EDL.",
)
@click.option(
    "--payloads", is_flag=True, help="Store buffer contents, secrets and all. Replay needs them."
)
@click.option(
    "--lossless",
    is_flag=True,
    help="When the tracer's buffer is full, wait instead of dropping calls.",
)
@click.option(
    "--max-size",
    callback=_bytes,
    metavar="SIZE",
    help="Store no more calls than fit in this, such as 500M.",
)
@click.option(
    "--last",
    type=SECONDS,
    metavar="SECONDS",
    help="Flight recorder: keep only the last so many seconds.",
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
    command: tuple[str, ...],
    hints: tuple[Path, ...],
    payloads: bool,
    lossless: bool,
    max_size: int | None,
    last: float | None,
) -> None:
    """Record the ECalls and OCalls of a command, or of a running process.

    Recording lasts until the program and every process that it started have ended, or until
    Ctrl-C. With --edl it includes arguments and results. The exit status is the command's.
    """
    target = choose_target(pid, command)
    if len(hints) > len(edls) or (payloads and not edls):
        raise click.UsageError(f"{'each --hints' if hints else '--payloads'} needs an --edl")
    options = tracer.Options(
        descriptions=describe(edls, include_dirs, hints),
        payloads=payloads,
        lossless=lossless,
        duration=duration,
        last=last,
        max_bytes=max_size,
        only=only,
        exclude=exclude,
        attach_timeout=timeout,
        overwrite=force,
    )
    result = tracer.record(target, output, options, note)
    if result.why_empty:
        note(result.why_empty)
        sys.exit(result.status or 1)
    if result.lost:
        advice = "" if lossless or max_size else ": record with --lossless to wait instead"
        note(f"lost {counted(result.lost, 'call')}{advice}")
    note_trace(output, result.calls)
    sys.exit(result.status or 0)
