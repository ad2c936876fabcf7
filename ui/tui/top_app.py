"""The full-screen app of `callfold top`."""

import asyncio
from collections import deque
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import Sparkline, Static

from callfold.progress import Progress
from callfold.tracer.recording import Recording
from callfold.ui.display.text import plain
from callfold.ui.top.feed import Feed
from callfold.ui.top.rates import COLUMNS, IntervalRates, Rate
from callfold.ui.top.snapshots import LatestCalls
from callfold.ui.tui import styles
from callfold.ui.tui.base_app import BaseApp
from callfold.ui.tui.data.summary import PatternRow
from callfold.ui.tui.dialogs.basic import FileName
from callfold.ui.tui.styles import text
from callfold.ui.tui.widgets import request_table
from callfold.ui.tui.widgets.cursor_table import TableCell
from callfold.ui.tui.widgets.footer import Footer
from callfold.ui.tui.widgets.job_bar import JobBar
from callfold.ui.tui.widgets.line_widgets import Panel
from callfold.ui.tui.widgets.panel_table import PanelTable

_POLL_SECONDS = 0.1
_HISTORY = 80  # The sparkline shows this many intervals.
_MOST_PATTERNS = 20
_SORT_COLUMNS = (2, 4, 5, 6)  # the columns that `o` sorts by, as indexes into `COLUMNS` and `Rate`


class TopApp(BaseApp):
    TITLE = "callfold top"
    AUTO_FOCUS = "CursorTable"
    KEYS: ClassVar = {
        "top": {
            "Space  p": "Pause the screen, or go on. The recording goes on",
            "s": "Save the latest seconds as a trace, up to a pause; see --last",
            "o": "Order by the next column",
            "arrows  j k  Tab": "Move; go to the next panel",
            "t  ?": "Light or dark; this page",
            "q": "Quit: detach from a process, or end a command that top started",
        }
    }
    BINDINGS: ClassVar = [
        ("space,p", "pause", "Pause"),
        ("s", "save", "Save trace"),
        ("o", "order", "Order"),
    ]
    CSS = (
        BaseApp.CSS
        + """
    #headline { padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Sparkline { height: 1; margin: 0 1; }
    """
    )

    def __init__(self, feed: Feed, name: str) -> None:
        super().__init__()
        self._feed, self._target, self._jobs = feed, name, JobBar()
        self._headline, self._sparkline = (
            Static(id="headline"),
            Sparkline([0.0], summary_function=max),
        )
        self._table, self._requests, self._panel = PanelTable(), PanelTable(), Panel()
        for widget in (self._table, self._requests, self._panel):
            widget.styles.height = "1fr"
        self._latest_calls: LatestCalls | None = None
        self._past_totals = deque([0.0] * _HISTORY, _HISTORY)
        self._latest = self._shown = IntervalRates([], 0, 0, "not yet known")
        self._patterns: list[PatternRow] | None = None
        self._paused, self._order = False, 0

    def compose(self) -> ComposeResult:
        yield from (self._headline, self._sparkline, self._table, self._requests, self._panel)
        yield from (self._jobs, Footer())

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        while True:
            had_ended = self._feed.has_ended
            rates = await asyncio.to_thread(self._feed.poll, 0)
            outcome = self._feed.recorder.outcome
            has_results = isinstance(outcome, Recording) and (outcome.calls or self._feed.patterns)
            if outcome and not has_results:
                self.exit()  # There is nothing to look at. The `top` command then prints why.
                return
            if rates:
                self.take(rates)
            elif self._feed.has_ended != had_ended:
                self._show()
            self._show_requests()
            self._show_patterns()
            await asyncio.sleep(_POLL_SECONDS)

    def take(self, rates: IntervalRates) -> None:
        """Shows the rates of a new interval. While the screen is paused, it only stores them."""
        self._past_totals.append(rates.per_second)
        if rates.calls or not self._feed.has_ended:
            # A call that was not made in this interval keeps its row, with zeros. Otherwise a
            # program that works in bursts would often show an empty table.
            rows = {
                (rate.name, rate.kind): Rate(rate.name, rate.kind, 0, 0, 0, 0, 0)
                for rate in self._latest.calls
            }
            rows |= {(rate.name, rate.kind): rate for rate in rates.calls}
            self._latest = rates._replace(calls=list(rows.values()))
        self._show()

    def action_pause(self) -> None:
        self._paused = not self._paused
        self._feed.hold(self._paused)
        self._show()

    def action_order(self) -> None:
        self._order = (self._order + 1) % len(_SORT_COLUMNS)
        self._show()

    def action_save(self) -> None:
        def save(path: Path | None) -> None:
            async def work(_: Progress) -> None:
                assert path
                saving = await asyncio.to_thread(self._feed.save, path)
                while not saving.ready():
                    await asyncio.sleep(_POLL_SECONDS)
                saving.get()
                self._feed.saved.append(path)
                self.notify(plain(f"Wrote {path}"), markup=False)

            if path:
                self._jobs.start("Saving", work, can_cancel=False)

        self.push_screen(FileName("Save the trace as", "trace.db"), save)

    async def action_quit(self) -> None:
        if self._jobs.is_busy:
            self.notify("The trace is still being saved.")
        else:
            self.exit()

    def _show(self) -> None:
        if not self._paused:
            self._shown, self._sparkline.data = self._latest, list(self._past_totals)
        if self._paused:
            state = "PAUSED"
        elif self._feed.has_ended:
            state = "ENDED"
        else:
            state = "LIVE"
        lines = [
            text(f" {state} ", "bold reverse") + text(f" {self._target}"),
            text(self._shown.headline, "bold"),
            text(f"Backend: {self._shown.backend}", "dim"),
            text(f"Model:   {self._feed.costs.source}", "dim"),
        ]
        self._headline.update(styles.paragraphs("\n").join(lines))
        column, titles = _SORT_COLUMNS[self._order], list(COLUMNS)
        titles[column] = f"↓{titles[column]}"
        rows = [
            [TableCell(rate.name, styles.KINDS.get(rate.kind, "")), *map(TableCell, rate.cells[1:])]
            for rate in sorted(self._shown.calls, key=lambda rate: rate[column], reverse=True)
        ]
        self._table.fill(titles, rows, self._table.cursor_row)

    def _show_requests(self) -> None:
        if (latest := self._feed.latest) is not self._latest_calls and not self._paused:
            self._latest_calls = latest
            title = latest.title if latest.transitions else "Requests: none yet"
            rows = request_table.rows(latest.requests, latest.transitions)
            self._requests.fill([title, *request_table.TITLES], rows, self._requests.cursor_row)

    def _show_patterns(self) -> None:
        # `short-call` goes last. It includes the other patterns' transitions, so it would lead.
        patterns = sorted(
            self._feed.patterns.values(), key=lambda p: (p.kind == "short-call", -p.wasted_ns)
        )[:_MOST_PATTERNS]
        if patterns != self._patterns and not self._paused:
            self._patterns, scroll_y = patterns, self._panel.scroll_y
            none = [text("None yet.", "dim")]
            self._panel.show(
                "Patterns, each as it was last seen",
                [line for pattern in patterns for line in styles.pattern_lines(pattern)] or none,
                scroll_y,
            )
