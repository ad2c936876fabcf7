"""callfold top"""

import shlex
import shutil
import signal
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import click

from callfold import tracer
from callfold.analyzer import Costs
from callfold.errors import CallfoldError
from callfold.store.trace_writer import check_new_trace
from callfold.ui.options import PATH, force_option, note
from callfold.ui.output import say, table
from callfold.ui.profiles import profile_option
from callfold.ui.target import SECONDS, choose_target, describe, target_options
from callfold.ui.top_feed import Feed
from callfold.ui.top_samples import COLUMNS, Sample

_ROWS, _NEW_PATTERNS = 20, 5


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
@click.option(
    "--last",
    type=SECONDS,
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How much is kept, to be saved as a trace.",
)
@click.option("-o", "output", type=PATH, metavar="TRACE", help="At the end, save what is kept.")
@force_option
@profile_option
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
    last: float,
    output: Path | None,
    force: bool,
    costs: Costs,
) -> None:
    """Show live rates, latencies and patterns of a command, or of a running process."""
    target = choose_target(pid, command)
    if output:
        check_new_trace(output, overwrite=force)
    options = tracer.Options(
        descriptions=describe(edls, include_dirs),
        duration=duration,
        last=max(last, interval + 2),
        only=only,
        exclude=exclude,
        attach_timeout=timeout,
    )
    with tempfile.TemporaryDirectory(prefix="callfold-") as folder:
        log = Path(folder) / "output" if sys.stdin.isatty() and sys.stdout.isatty() else None
        with closing(Feed(target, options, interval, costs, Path(folder), log)) as feed:
            if log:
                _show_screen(feed, f"process {pid}" if pid else shlex.join(command), log)
            else:
                _show_lines(feed)
            outcome = feed.recorder.outcome
            if isinstance(outcome, CallfoldError):
                raise outcome
            assert outcome
            if outcome.why_empty and not (feed.recorder.known and feed.recorder.known.functions):
                note(outcome.why_empty.replace(", so there is no trace", ""))
                sys.exit(outcome.status or 1)
            if output:
                feed.save(output).get()
            for saved in dict.fromkeys([*feed.saved, *filter(None, [output])]):
                note(f"wrote {saved}; next: callfold ui {shlex.quote(str(saved))}")
            if not (output or feed.saved):
                note("nothing was saved; next: callfold record, with the same program")
    sys.exit(outcome.status or 0)


def _show_screen(feed: Feed, name: str, log: Path) -> None:
    from callfold.ui.tui.live import Live

    screen = Live(feed, name)
    screen.run()
    feed.notes += feed.recorder.stop()
    if log.exists():
        with log.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)
        sys.stdout.flush()
    for line in feed.notes:
        if not line.endswith("Ctrl-C stops"):
            note(line)
    if screen.return_code:
        sys.exit(screen.return_code)


def _show_lines(feed: Feed) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: feed.recorder.send_signal(received))
    shown = 0
    while not feed.has_ended:
        sample = feed.poll(0.05)
        while feed.notes:
            note(feed.notes.pop(0))
        if feed.has_ended:
            feed.last_patterns()
        if sample and (sample.rates or not feed.has_ended):
            _show_sample(sample, feed.costs)
        for pattern in list(feed.patterns.values())[shown:][:_NEW_PATTERNS]:
            say(f"New pattern: {pattern.title}: {pattern.expression}")
        shown = len(feed.patterns)


def _show_sample(sample: Sample, costs: Costs) -> None:
    say(f"{time.strftime('%H:%M:%S')}  {sample.headline}", style="bold")
    say(f"Backend: {sample.backend}; predictions from {costs.source}")
    table(COLUMNS, [rate.cells for rate in sample.rates[:_ROWS]])
    say()
