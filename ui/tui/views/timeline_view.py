"""The view that shows calls over time, with the arguments of the selected call."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from rich.console import RenderableType
from textual.app import ComposeResult

from callfold.errors import CallfoldError
from callfold.store.trace.reading.call_reader import CallReader
from callfold.ui.display import call_text
from callfold.ui.display.output import place
from callfold.ui.display.text import duration
from callfold.ui.tui import styles
from callfold.ui.tui.data.findings import Findings, RowPlace
from callfold.ui.tui.data.tracks import Tracks
from callfold.ui.tui.keys import SEARCH
from callfold.ui.tui.styles import text
from callfold.ui.tui.views.view import Box, View
from callfold.ui.tui.widgets.lanes import Lanes
from callfold.ui.tui.widgets.line_widgets import Panel
from callfold.ui.tui.widgets.neighbours import Neighbours
from callfold.ui.tui.widgets.timeline_canvas import Canvas


class TimelineView(View):
    BINDINGS: ClassVar = [SEARCH, ("n", "find(1)", "Next match")]
    DEFAULT_CSS = """
    TimelineView > Canvas { height: auto; max-height: 65%; }
    TimelineView > Box { layout: horizontal; }
    TimelineView Neighbours { width: 2fr; height: 1fr; }
    TimelineView Panel { width: 3fr; }
    """

    def __init__(self, findings: Findings, tracks: Tracks, reader: CallReader) -> None:
        super().__init__(id="timeline")
        self._findings, self._summary = findings, findings.summary
        self._tracks, self._reader, self._words = tracks, reader, ""
        self._lanes = Lanes(self._summary, tracks, findings.patterns)
        self._canvas = Canvas(self._lanes)
        self._neighbours = Neighbours(self._lanes, self._canvas)

    def compose(self) -> ComposeResult:
        yield self._canvas
        yield Box(self._neighbours, Panel())

    def place(self) -> RowPlace:
        block = self._canvas.selected
        if block.pattern is None:
            return self._findings.place_of_route(int(self._tracks.route[block.first]))
        return self._findings.place_of_pattern(self._findings.patterns[block.pattern])

    def show_findings(self) -> None:
        if self._lanes.patterns is not self._findings.patterns:
            self._lanes.patterns = self._findings.patterns
            self._canvas.redraw()
            self.on_canvas_moved()

    def search(self, words: str) -> None:
        self._words = words.lower()
        self.refresh_bindings()
        self.action_find(0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "find" or bool(self._words)

    def action_find(self, skipped: int) -> None:
        """Selects the next matching call, starting `skipped` rows after the selection."""
        if self._words:
            wanted = np.array([self._words in name.lower() for name in self._summary.names])
            if (row := self._tracks.find(wanted, self._canvas.row + skipped)) is None:
                self.query_one(Panel).show("", [text(f"No call matches '{self._words}'.")])
            else:
                self._canvas.reveal(row)

    def on_canvas_moved(self) -> None:
        self._neighbours.redraw()
        block = self._canvas.selected
        when = f"At {block.start_ns / 1e9:.6f} s, for {duration(block.end_ns - block.start_ns)}"
        if block.pattern is None:
            title = self._summary.names[self._tracks.function[block.first]]
            parts = list(self._call(block.first))
        else:
            title = f"{block.end - block.first:,} calls of a loop"
            parts = styles.pattern_lines(self._findings.patterns[block.pattern])
        self.query_one(Panel).show(title, [text(when, "dim"), *parts])

    def _call(self, row: int) -> Iterator[RenderableType]:
        try:
            call = self._reader.read(int(self._tracks.id[row]))
        except CallfoldError as error:
            yield text(error, styles.BAD)
            return
        frame = self._summary.places[self._tracks.route[row]]
        yield text(f"{call.function.kind}: ") + text(
            call_text.outcome(call.status), "" if call.status == 0 else styles.BAD
        )
        if frame.function:
            yield text(f"from {place(frame)}")
        shown = {**call_text.arguments(call), "returns": call_text.result(call)}
        width = max(map(len, shown))
        for name, value in shown.items():
            if value:
                yield text(f"  {name:<{width}}  ", "dim") + text(value, styles.CODE)
        if not call.function.signature:
            yield text("To see its arguments, record with --edl.", "dim")
