"""`callfold top` shows live rates, requests and patterns of a running program."""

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
from callfold.store.trace.writing.trace_writer import check_new_trace
from callfold.ui.display.output import say, table
from callfold.ui.display.request_rows import COLUMNS as REQUEST_COLUMNS
from callfold.ui.display.request_rows import request_rows
from callfold.ui.options.common import PATH, force_option, note, search_option
from callfold.ui.options.cost_profile import profile_option
from callfold.ui.options.request_handlers import request_option
from callfold.ui.options.what_to_trace import (
    SECONDS,
    choose_target,
    describe_layouts,
    find_layouts,
    target_options,
)
from callfold.ui.plans.rerun import short_command
from callfold.ui.top.feed import Feed
from callfold.ui.top.rates import COLUMNS, IntervalRates

_MOST_ROWS, _MOST_REQUESTS, _MOST_NEW_PATTERNS = 20, 8, 5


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
@search_option
@request_option
@profile_option
def top(
    pid: int | None,
    edls: tuple[Path, ...],
    include_dirs: tuple[Path, ...],
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    duration: float | None,
    timeout: float,
    trust_seccomp: bool,
    command: tuple[str, ...],
    interval: float,
    last: float,
    output: Path | None,
    force: bool,
    no_search: bool,
    handlers: tuple[str, ...],
    costs: Costs,
) -> None:
    """Show live rates, requests and patterns of a command, or of a running process."""
    target = choose_target(pid, command)
    if output:
        check_new_trace(output, overwrite=force)
    layouts, hints = find_layouts(target, edls, include_dirs, (), may_search=not no_search)
    options = tracer.RecordOptions(
        descriptions=describe_layouts(layouts, hints),
        duration=duration,
        last=max(last, interval + 2),
        only=only,
        exclude=exclude,
        attach_timeout=timeout,
        trust_seccomp=trust_seccomp,
    )
    with tempfile.TemporaryDirectory(prefix="callfold-") as folder:
        log = Path(folder) / "output" if sys.stdin.isatty() and sys.stdout.isatty() else None
        with closing(Feed(target, options, interval, costs, Path(folder), log, handlers)) as feed:
            if log:
                _show_screen(feed, f"process {pid}" if pid else shlex.join(command), log)
            else:
                _show_lines(feed)
            outcome = feed.recorder.outcome
            if isinstance(outcome, CallfoldError):
                raise outcome
            assert outcome
            if outcome.why_empty and not (feed.recorder.state and feed.recorder.state.functions):
                note(outcome.why_empty.replace(", so there is no trace", ""))
                sys.exit(outcome.status or 1)
            if output:
                feed.save(output).get()
            for saved in dict.fromkeys([*feed.saved, *filter(None, [output])]):
                note(f"wrote {saved}; next: callfold ui {shlex.quote(str(saved))}")
            if not (output or feed.saved):
                again = f"-p {pid}" if pid else f"-- {short_command(command)}"
                note(f"nothing was saved; next: callfold record {again}")
    sys.exit(outcome.status or 0)


def _show_screen(feed: Feed, name: str, log: Path) -> None:
    """Runs the full-screen app, and then prints the program's output, which went to `log`."""
    from callfold.ui.tui.top_app import TopApp

    screen = TopApp(feed, name)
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
    """Prints plain lines until the recording ends. This is for use without a terminal."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: feed.recorder.send_signal(received))
    shown, latest = 0, feed.latest
    while not feed.has_ended:
        rates = feed.poll(0.05)
        while feed.notes:
            note(feed.notes.pop(0))
        if feed.has_ended:
            feed.wait_for_patterns()
        if rates and (rates.calls or not feed.has_ended):
            _show_rates(rates, feed.costs)
        if feed.latest is not latest:
            latest = feed.latest
            say(latest.title, style="bold")
            table(
                REQUEST_COLUMNS, request_rows(latest.requests, latest.transitions, _MOST_REQUESTS)
            )
            say()
        for pattern in list(feed.patterns.values())[shown:][:_MOST_NEW_PATTERNS]:
            say(f"New pattern: {pattern.title}")
            for line in pattern.first_lines:
                say(line, indent=4)
        shown = len(feed.patterns)


def _show_rates(rates: IntervalRates, costs: Costs) -> None:
    say(f"{time.strftime('%H:%M:%S')}  {rates.headline}", style="bold")
    say(f"Backend: {rates.backend}; predictions from {costs.source}")
    table(COLUMNS, [rate.cells for rate in rates.calls[:_MOST_ROWS]])
    say()
