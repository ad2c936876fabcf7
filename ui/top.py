"""callfold top"""

import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import click

from callfold import tracer
from callfold.store.live import Interval, read_interval
from callfold.tracer.collector import Seen
from callfold.ui.options import note
from callfold.ui.output import say, table
from callfold.ui.target import SECONDS, choose_target, describe, target_options
from callfold.ui.text import duration as time_text

_LAG_NS = 400_000_000  # the collector has committed what is older than this
_ROWS = 20


@click.command(
    context_settings={"allow_interspersed_args": False}, epilog="Example: callfold top -p 4242"
)
@target_options
@click.option(
    "--interval",
    type=SECONDS,
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="Time between updates.",
)
def top(
    pid: int | None,
    edls: tuple[Path, ...],
    include_dirs: tuple[Path, ...],
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    duration: float | None,
    timeout: float,
    command: tuple[str, ...],
    interval: float,
) -> None:
    """Show live rates and latencies of a command, or of a running process."""
    target = choose_target(pid, command)
    options = tracer.Options(
        descriptions=describe(edls, include_dirs),
        duration=duration,
        last=interval + 2,
        only=only,
        exclude=exclude,
        attach_timeout=timeout,
    )
    with tempfile.TemporaryDirectory(prefix="callfold-") as folder:
        view = _View(Path(folder) / "trace.db", round(interval * 1e9))
        result = tracer.record(target, view.trace, options, note, view.watch)
        if not result.why_empty:
            view.show(result.ended_ns)
    if result.why_empty and not view.functions:
        note(result.why_empty.replace(", so there is no trace", ""))
        sys.exit(result.status or 1)
    sys.exit(result.status or 0)


class _View:
    def __init__(self, trace: Path, interval_ns: int) -> None:
        self.trace = trace
        self.functions: Mapping[int, Seen] = {}
        self._interval_ns = interval_ns
        self._shown_until = 0

    def watch(self, functions: Mapping[int, Seen]) -> None:
        self.functions = functions
        self._shown_until = self._shown_until or time.monotonic_ns()
        if (end := time.monotonic_ns() - _LAG_NS) >= self._shown_until + self._interval_ns:
            self.show(end)

    def show(self, end_ns: int) -> None:
        interval = read_interval(self.trace, self._shown_until, end_ns)
        seconds = max(end_ns - self._shown_until, 1) / 1e9
        self._shown_until = end_ns
        click.clear()  # does nothing unless the output is a terminal
        rate = sum(tally.calls for tally in interval.tallies) / seconds
        say(
            f"{time.strftime('%H:%M:%S')}  {rate:,.0f} transitions/s, {interval.lost:,} lost",
            style="bold",
        )
        say(f"Backend: {interval.backend or 'not yet known'}")
        columns = ["call", "kind", "calls/s>", "failed>", "mean>", "of a core>"]
        table(columns, self._rows(interval, seconds)[:_ROWS])
        say()

    def _rows(self, interval: Interval, seconds: float) -> list[list[str]]:
        return [
            [
                seen.name,
                seen.kind,
                f"{calls / seconds:,.1f}",
                f"{failed:,}",
                time_text(total_ns / max(calls - failed, 1)),
                f"{total_ns / 1e9 / seconds:.1%}",
            ]
            for function, calls, failed, total_ns in sorted(
                interval.tallies, key=lambda t: -t.calls
            )
            if (seen := self.functions.get(function))
        ]
