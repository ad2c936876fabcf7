"""`callfold top` on a terminal."""

import asyncio
from collections import deque
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import Sparkline, Static

from callfold.progress import Progress
from callfold.tracer.record import Recording
from callfold.ui.text import plain
from callfold.ui.top_feed import Feed
from callfold.ui.top_samples import COLUMNS, Rate, Sample
from callfold.ui.tui import look
from callfold.ui.tui.base import BaseApp
from callfold.ui.tui.dialogs import FileName
from callfold.ui.tui.footer import Footer
from callfold.ui.tui.job_bar import JobBar
from callfold.ui.tui.lines import Panel
from callfold.ui.tui.look import text
from callfold.ui.tui.summary import PatternRow
from callfold.ui.tui.table import Cell, Table

_POLL_SECONDS = 0.1
_HISTORY, _PATTERNS = 80, 20
_ORDERS = (2, 4, 5, 6)  # the columns to sort by


class Live(BaseApp):
    TITLE = "callfold top"
    AUTO_FOCUS = "Table"
    KEYS: ClassVar = {
        "top": {
            "Space  p": "Pause the screen, or go on. The recording goes on",
            "s": "Save the latest seconds as a trace, up to a pause; see --last",
            "o": "Order by the next column",
            "arrows  j k  Tab": "Move; go to the other panel",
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
    Sparkline { height: 2; margin: 0 1; }
    """
    )

    def __init__(self, feed: Feed, name: str) -> None:
        super().__init__()
        self._feed, self._target, self._jobs = feed, name, JobBar()
        self._headline, self._history = (
            Static(id="headline"),
            Sparkline([0.0], summary_function=max),
        )
        self._table, self._panel = Table(), Panel()
        self._table.styles.height = self._panel.styles.height = "1fr"
        self._rates = deque([0.0] * _HISTORY, _HISTORY)
        self._latest = self._shown = Sample([], 0, 0, "not yet known")
        self._patterns: list[PatternRow] | None = None
        self._paused, self._order = False, 0

    def compose(self) -> ComposeResult:
        yield from (self._headline, self._history, self._table, self._panel, self._jobs)
        yield Footer()

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        while True:
            had_ended = self._feed.has_ended
            sample = await asyncio.to_thread(self._feed.poll, 0)
            outcome = self._feed.recorder.outcome
            if outcome and not (
                isinstance(outcome, Recording) and (outcome.calls or self._feed.patterns)
            ):
                self.exit()  # with nothing to look at: the command says why
                return
            if sample:
                self.take(sample)
            elif self._feed.has_ended != had_ended:
                self._show()
            self._show_patterns()
            await asyncio.sleep(_POLL_SECONDS)

    def take(self, sample: Sample) -> None:
        self._rates.append(sample.per_second)
        if sample.rates or not self._feed.has_ended:
            # A call that has paused keeps its row, or a program that works in bursts shows none.
            rates = {r[:2]: Rate(r.name, r.kind, 0, 0, 0, 0, 0) for r in self._latest.rates}
            rates |= {rate[:2]: rate for rate in sample.rates}
            self._latest = sample._replace(rates=list(rates.values()))
        self._show()

    def action_pause(self) -> None:
        self._paused = not self._paused
        self._feed.hold(self._paused)
        self._show()

    def action_order(self) -> None:
        self._order = (self._order + 1) % len(_ORDERS)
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
        if self._jobs.display:
            self.notify("The trace is still being saved.")
        else:
            self.exit()

    def _show(self) -> None:
        if not self._paused:
            self._shown, self._history.data = self._latest, list(self._rates)
        state = "PAUSED" if self._paused else "ENDED" if self._feed.has_ended else "LIVE"
        lines = [
            text(f" {state} ", "bold reverse") + text(f" {self._target}"),
            text(self._shown.headline, "bold"),
            text(f"Backend: {self._shown.backend}", "dim"),
            text(f"Model:   {self._feed.costs.source}", "dim"),
        ]
        self._headline.update(look.paragraphs("\n").join(lines))
        column, titles = _ORDERS[self._order], list(COLUMNS)
        titles[column] = f"↓{titles[column]}"
        rows = [
            [Cell(rate.name, look.KINDS.get(rate.kind, "")), *map(Cell, rate.cells[1:])]
            for rate in sorted(self._shown.rates, key=lambda rate: rate[column], reverse=True)
        ]
        self._table.fill(titles, rows, self._table.cursor_row)

    def _show_patterns(self) -> None:
        # `short-call` counts the same transitions as all the others, and would always lead.
        patterns = sorted(
            self._feed.patterns.values(), key=lambda p: (p.kind == "short-call", -p.wasted_ns)
        )[:_PATTERNS]
        if patterns != self._patterns and not self._paused:
            self._patterns, at = patterns, self._panel.scroll_y
            none = [text("None yet.", "dim")]
            self._panel.show(
                "Patterns, each as it was last seen", look.pattern_lines(patterns) or none, at
            )
